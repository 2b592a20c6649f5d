#include "build/ownership.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <span>

#include "build/build_log.hpp"
#include "util/glob.hpp"
#include "util/log.hpp"
#include "util/path.hpp"

namespace kjit::build {
namespace {

std::optional<aot::Index> index_in(const std::string& out) {
  const std::string file = out + "/aot/index.json";
  const auto text = try_read_file(file, aot::kLargestIndex + 1);
  try {
    return text ? std::optional(aot::parse_index(*text, file)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::set<std::string> listed_names(const std::string& out) {
  std::set<std::string> names;
  const BuildLog build_log = load_build_log(out);
  for (const auto& [path, record] : build_log.records) {
    names.insert(record.side_files.begin(), record.side_files.end());
  }
  const auto shipped = index_in(out);
  if (shipped || build_log.index != Digest{}) {
    names.insert({"aot/index.json", "aot/checksums.txt"});
  }
  for (const aot::Index& index : {index_of(build_log), shipped.value_or(aot::Index{})}) {
    for (const auto& artifact : index.artifacts) {
      names.insert("aot/" + artifact.path);
    }
    for (const auto& runtime : index.runtimes) {
      names.insert("aot/" + runtime.path);
    }
  }
  return names;
}

/// Adds a journal change for each file below `name`. A change is + or -, a name, and a NUL.
void add_files_below(const std::string& out, const std::string& name, std::string& changes) {
  struct stat status{};
  if (lstat(path::join(out, name).c_str(), &status) != 0) {
    return;
  }
  if (S_ISREG(status.st_mode)) {
    changes += '+' + name + '\0';
  } else if (S_ISDIR(status.st_mode)) {
    for (const auto& child : list_directory(path::join(out, name))) {
      add_files_below(out, path::join(name, child), changes);
    }
  }
}

/// Whether kjit wrote this compile_commands.json: it writes one entry to a line, without spaces. A
/// damaged file still counts as kjit's.
bool is_own_database(std::string_view text) {
  const auto is_full = [](std::string_view entry) {
    return entry.starts_with(R"({"directory":")") && contains(entry, R"(","arguments":[")");
  };
  const auto all = lines(text);
  if (all.size() < 2 || all[0] != "[") {
    return false;
  }
  const std::span entries(all.begin() + 1, all.end() - 1);
  const bool is_whole = all.back() == "]" && std::ranges::all_of(entries, [](auto entry) {
                          return entry.ends_with("]}") || entry.ends_with("]},");
                        });
  return is_whole ? entries.empty() || std::ranges::any_of(entries, is_full)
                  : all[1].starts_with(R"({"directory":")") && !nlohmann::json::accept(text);
}

bool is_own_text(const std::string& name, std::string_view text) {
  if (name == kDatabaseFile) {
    return is_own_database(text);
  }
  if (name == kNinjaFile) {
    return text.starts_with("# Written by kjit");
  }
  return text.starts_with(name == kStatusFile ? "{\n  \"version\": 1,\n  \"summary\": {\"total\":"
                                              : "{\n  \"version\": 1,\n  \"shard\": ");
}

}  // namespace

Ownership::Ownership(std::string out)
    : out_(std::move(out)),
      journal_path_(fmt::format("{}/{}/written", out_, kOutputMarker)),
      lock_(fmt::format("{}/{}/lock", out_, kOutputMarker)) {
  lock_.take({}, "the output directory " + out_);
  if (!stamp_of_entry(journal_path_) && can_write_in(path::parent(journal_path_))) {
    adopt_unlisted_files();
  }
}

/// Starts the journal of a directory that has none, with the files that kjit must have written. No
/// build log lists what `kjit compile-commands` generates, and where the build log is lost the logs
/// are unlisted too.
void Ownership::adopt_unlisted_files() {
  const bool has_build_log = stamp_of_entry(build_log_path(out_)).has_value();
  const auto database = try_read_file(path::join(out_, kDatabaseFile));
  std::string changes;
  if (has_build_log || index_in(out_) || (database && is_own_database(*database))) {
    for (const auto& vendor : {target::to_string(Vendor::cuda), target::to_string(Vendor::rocm)}) {
      add_files_below(out_, "generated/" + vendor, changes);
      if (!has_build_log) {
        add_files_below(out_, "logs/" + vendor, changes);
      }
    }
  }
  replace_file(journal_path_, changes, out_);
}

std::set<std::string>& Ownership::names() {
  constexpr std::size_t kSpareChanges = 256;
  if (names_) {
    return *names_;
  }
  auto& names = names_.emplace();
  const std::string text = try_read_file(journal_path_).value_or("");
  const auto changes = split(text, {"\0", 1});
  for (const auto change : changes) {
    if (change.starts_with('+')) {
      names.emplace(change.substr(1));
    } else if (change.starts_with('-')) {
      names.erase(std::string(change.substr(1)));
    }
  }
  if (changes.size() > 2 * names.size() + kSpareChanges) {
    std::string compact;
    for (const auto& name : names) {
      compact += '+' + name + '\0';
    }
    replace_file(journal_path_, compact, out_);
  }
  return names;
}

void Ownership::note(char change, const std::string& name) {
  if (!journal_) {
    // In a shared directory the file may be another user's.
    if (access(journal_path_.c_str(), W_OK) != 0) {
      replace_file(journal_path_, try_read_file(journal_path_).value_or(""), out_);
    }
    journal_ = Descriptor(open(journal_path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    // A full disk may have cut the last change short.
    std::ignore = write(journal_.get(), "", 1);
  }
  const std::string text = change + name + '\0';
  if (!journal_ || write(journal_.get(), text.data(), text.size()) != std::ssize(text)) {
    throw os_error("write", journal_path_);
  }
}

bool Ownership::has_written(const std::string& name) {
  if (name.starts_with(fmt::format("{}/", kOutputMarker)) || names().contains(name)) {
    return true;
  }
  if (!listed_) {
    listed_ = listed_names(out_);
  }
  return listed_->contains(name);
}

void Ownership::check(const std::string& name) {
  const std::string file = path::join(out_, name);
  if (stamp_of_entry(file) && !has_written(name)) {
    throw in_the_way(file);
  }
}

void Ownership::claim(const std::string& name) {
  check(name);
  if (names().insert(name).second) {
    note('+', name);
  }
}

void Ownership::remove(const std::string& name) {
  const std::string file = path::join(out_, name);
  if (!path::stays_inside(name)) {
    return;
  }
  if (unlink(file.c_str()) != 0 && errno != ENOENT && errno != ENOTDIR && errno != EISDIR) {
    throw os_error("remove", file);
  }
  if (names().erase(name) > 0) {
    note('-', name);
  }
  for (auto at = path::parent(name);
       at != "." && at != "aot" && rmdir(path::join(out_, at).c_str()) == 0;) {
    at = path::parent(at);
  }
}

Error in_the_way(const std::string& file) {
  return {Fault::failed, fmt::format("{} is in the way, and kjit did not write it", file),
          "move it, or choose another directory"};
}

void warn_of_foreign(const std::string& file) {
  log::warning("{} stays as it is, since kjit did not write it", file);
}

bool is_foreign(const std::string& out, const std::string& name) {
  constexpr std::size_t kHead = 64;
  const std::string file = path::join(out, name);
  struct stat status{};
  if (lstat(file.c_str(), &status) != 0) {
    return false;
  }
  const std::size_t limit = name == kDatabaseFile ? SIZE_MAX : kHead;
  const auto text = S_ISREG(status.st_mode) ? try_read_file(file, limit) : std::nullopt;
  // A power cut leaves a file empty.
  return !text || !(text->empty() || is_own_text(name, *text));
}

void write_unless_foreign(const std::string& out, const std::string& name, std::string_view text) {
  const std::string file = path::join(out, name);
  if (try_read_file(file) == text || !can_write_in(out)) {
    return;
  }
  if (!is_foreign(out, name)) {
    replace_file(file, text, path::parent(file));
  } else if (name != kNinjaFile) {
    warn_of_foreign(file);
  }
}

}  // namespace kjit::build
