#include "compiler/rtc/precompiled.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compiler/deps/directives.hpp"
#include "compiler/macros.hpp"
#include "compiler/rtc/backend.hpp"
#include "compiler/rtc/eviction.hpp"
#include "compiler/rtc/prefix.hpp"
#include "util/error.hpp"
#include "util/lock.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/record.hpp"

namespace kjit::compiler {
namespace {

/// With fewer bytes of headers than this, parsing is quicker than a precompiled header. The prelude
/// alone reads half as many.
constexpr std::uint64_t kMinHeaderBytes = 600'000;

/// Starts the name of a macro that cannot be expanded without an error.
constexpr std::string_view kPoisonPrefix = "kjit_late_";

/// What earlier compiles learnt about one list of includes under one set of flags and macro names.
/// It affects only speed.
struct Family {
  /// The macros that the prefix expands or redefines.
  Strings early;
  /// The digests of the precompiled headers that were most recently asked for.
  std::vector<Digest> wanted;
  /// While these dependencies hold, a precompiled header is known not to pay or not to work.
  std::vector<Dependency> useless_for;
  KJIT_FIELDS(early, wanted, useless_for)
};

struct CachedHeader {
  std::vector<Dependency> deps;
  Digest digest;
  /// While `stamp` and `host` stay the same, the header is not hashed again.
  Stamp stamp;
  std::string host;
  /// On `host`, these observations spare hashing the files of `deps`.
  std::vector<Observation> seen;
  KJIT_FIELDS(deps, digest, stamp, host, seen)
};

std::string defined_name(const std::string& macro) {
  return macro.substr(2, macro.find_first_of("=(") - 2);
}

/// The option without its value: "-DN" or "-DF(x)".
std::string macro_head(const std::string& macro) { return macro.substr(0, macro.find('=')); }

/// Takes NVRTC's remarks on precompiled headers out of a log.
std::string without_header_remarks(std::string_view log) {
  std::string rest;
  for (const auto line : lines(log)) {
    if (!contains(line, " precompiled header file \"")) {
      rest.append(line).append("\n");
    }
  }
  return rest;
}

class HeaderCache {
 public:
  HeaderCache(const RtcWorker& worker, const Strings& macros, RtcJob job, std::size_t prefix_size,
              Workspace& workspace)
      : worker_(worker),
        macros_(macros),
        job_(std::move(job)),
        prefix_size_(prefix_size),
        workspace_(workspace),
        directory_(worker.header_directory(workspace.settings().store)) {}

  std::optional<RtcResult> run(const Toolchain& toolchain, std::uint64_t budget) {
    constexpr std::size_t kMaxWanted = 64;
    const std::string family_id = family_name(toolchain).hex();
    family_file_ = fmt::format("{}/{}.family", directory_, family_id);
    Locks lock(directory_ + "/lock");
    for (bool is_locked = false;; is_locked = true) {
      family_ =
          record::decode<Family>(try_read_file(family_file_), family_file_).value_or(Family{});
      if (!family_.useless_for.empty() && deps_hold(family_.useless_for)) {
        return std::nullopt;
      }
      name_header(family_id);
      if (auto cached = find()) {
        lock = Locks("");
        return use(*cached);
      }
      if (is_locked) {
        break;
      }
      lock.take(hash(family_id), "a precompiled header");
    }
    // Where the prefix depends on a variant's values, each would get a header and none be used.
    const bool is_worthwhile = family_.wanted.size() < 2 || has(family_.wanted, values_);
    add_once(family_.wanted, values_);
    if (family_.wanted.size() > kMaxWanted) {
      family_.wanted.erase(family_.wanted.begin());
    }
    family_.useless_for.clear();
    auto result = is_worthwhile ? make(family_id, budget) : std::nullopt;
    replace_file(family_file_, record::encode(family_), directory_);
    trim_headers(directory_, budget);
    return result;
  }

 private:
  /// Returns the digest that identifies the job's Family, and sets `text_`.
  Digest family_name(const Toolchain& toolchain) {
    const std::string prefix = job_.source.substr(0, prefix_size_);
    Strings includes;
    Strings texts{prefix};
    Disk disk;
    for (const auto& mention : scan_directives(prefix).mentions) {
      includes.push_back(mention.name);
      // A source may lie anywhere, so the headers beside it count by their content.
      const std::string beside = workspace_.path(path::join(path::parent(job_.name), mention.name));
      texts.push_back(mention.quoted ? disk.digest(beside).value_or(Digest{}).hex() : "");
    }
    text_ = hash_value(texts);
    Strings include_dirs;
    for (const auto& root : list_directory(workspace_.path("."))) {
      // Two projects' headers should not displace each other.
      if (root.starts_with("inc")) {
        include_dirs.push_back(real_path(workspace_.path(root)));
      }
    }
    Strings heads;
    std::ranges::transform(macros_, std::back_inserter(heads), macro_head);
    return hash_value(
        std::tuple(toolchain.gpu_files, job_.options, job_.name, includes, heads, include_dirs));
  }

  /// Whether a macro must be defined before the precompiled prefix. Reserved names always are,
  /// since NVRTC's built-in header may use them and cannot be searched.
  [[nodiscard]] bool is_early(const std::string& macro) const {
    const std::string name = defined_name(macro);
    return has(family_.early, name) || name == "NDEBUG" || name.starts_with('_') ||
           name.starts_with("CUDA") || !macro.starts_with("-D");
  }

  void name_header(const std::string& family_id) {
    Strings early{family_id, text_.hex()};
    std::ranges::copy_if(macros_, std::back_inserter(early),
                         [&](const auto& macro) { return is_early(macro); });
    values_ = hash_value(early);
    stem_ = path::join(directory_, hash(values_.hex() + worker_.layout()).hex());
  }

  bool deps_hold(const std::vector<Dependency>& deps, std::vector<Observation> seen = {}) {
    Disk disk;
    for (auto& observation : seen) {
      observation.dep.path = workspace_.path(observation.dep.path);
    }
    disk.trust(seen);
    return std::ranges::all_of(
        deps, [&](const Dependency& dep) { return disk.holds(dep, workspace_.path(dep.path)); });
  }

  std::optional<CachedHeader> find() {
    auto cached = record::decode<CachedHeader>(try_read_file(stem_ + ".kept"), stem_ + ".kept");
    // Opened first, so that the file that is checked is the one that is used.
    header_ = Descriptor(open((stem_ + ".pch").c_str(), O_RDONLY | O_CLOEXEC));
    const auto stamp = stamp_of_entry(stem_ + ".pch");
    struct stat opened{};
    if (!cached || !stamp || fstat(header_.get(), &opened) != 0 || opened.st_ino != stamp->inode ||
        !deps_hold(cached->deps,
                   cached->host == host_id() ? cached->seen : std::vector<Observation>{})) {
      return std::nullopt;
    }
    if (cached->stamp != stamp || cached->host != host_id()) {
      if (hash_file(stem_ + ".pch") != cached->digest) {
        return std::nullopt;
      }
      cached->stamp = *stamp;
      cached->seen.clear();
      cached->host = host_id();
      replace_file(stem_ + ".kept", record::encode(*cached), directory_);
    }
    utimensat(AT_FDCWD, (stem_ + ".kept").c_str(), nullptr, 0);
    return cached;
  }

  /// Runs the job with the header at `file`, which NVRTC knows under one constant name.
  RtcResult run_with(const char* option, const std::string& file) {
    RtcJob job = job_;
    std::string late = "#pragma nv_hdrstop\n";
    for (const auto& macro : macros_) {
      if (is_early(macro)) {
        job.options.push_back(macro);
      } else {
        // The prefix sees the macro as defined, and gets an error where it would need the value.
        const std::string name = defined_name(macro);
        append(job.options, {fmt::format("-D{}{}(a,b)=", kPoisonPrefix, name),
                             fmt::format("{}={}{}()", macro_head(macro), kPoisonPrefix, name)});
        late += macro_directives({"-U" + name, macro});
      }
    }
    const auto lines_before =
        std::ranges::count(std::string_view(job.source).substr(0, prefix_size_), '\n');
    job.source.insert(prefix_size_, fmt::format("{}#line {}\n", late, lines_before + 1));
    // NVRTC warns of the #line, though it comes after the header's end.
    append(job.options, {fmt::format("{}={}", option, kRtcHeader), "-diag-suppress=20283"});
    const std::string link = workspace_.path(kRtcHeader);
    unlink(link.c_str());
    if (symlink(file.c_str(), link.c_str()) != 0) {
      throw os_error("create", link);
    }
    return worker_.run(job, workspace_);
  }

  std::optional<RtcResult> use(const CachedHeader& cached) {
    RtcResult result;
    try {
      result = run_with("-use-pch", fmt::format("/proc/{}/fd/{}", getpid(), header_.get()));
    } catch (const Error& error) {
      if (error.fault() != Fault::failed || workspace_.timed_out) {
        throw;
      }
    }
    if (!contains(result.log, "using precompiled header")) {
      log::debug("NVRTC refused a precompiled header: {}", result.log);
      unlink((stem_ + ".pch").c_str());
      return std::nullopt;
    }
    for (const auto& dep : cached.deps) {
      (dep.is == Dependency::Is::content ? result.reads.files : result.reads.absent)
          .push_back(dep.path);
    }
    result.log = without_header_remarks(result.log);
    return result;
  }

  /// Marks as early the late macros that the prefix redefines or tried to expand. Returns whether
  /// there were any.
  bool learn_early(const Strings& files, const std::string& log) {
    Strings late;
    for (const auto& macro : macros_) {
      if (!is_early(macro)) {
        late.push_back(defined_name(macro));
      }
    }
    Strings found = names_redefined(job_.source.substr(0, prefix_size_), late);
    for (const auto& file : late.empty() ? Strings{} : files) {
      append(found, names_redefined(try_read_file(workspace_.path(file)).value_or(""), late));
    }
    std::ranges::copy_if(late, std::back_inserter(found), [&](const std::string& name) {
      return contains(log, fmt::format("\"{}{}\"", kPoisonPrefix, name));
    });
    for (const auto& name : found) {
      add_once(family_.early, name);
    }
    return !found.empty();
  }

  std::optional<RtcResult> make(const std::string& family_id, std::uint64_t budget) {
    collect_abandoned(directory_, kTemporaryFile);
    const std::string file = path::join(directory_, temporary_name(kTemporaryFile));
    const std::unique_ptr<const char, int (*)(const char*)> cleanup(file.c_str(), unlink);
    std::int64_t start_ns = 0;
    RtcResult result;
    RtcReads reads;
    do {
      name_header(family_id);
      family_.wanted.back() = values_;
      start_ns = file_clock_ns();
      result = run_with("-create-pch", file);
      reads = result.made_header ? result.prefix_reads : result.reads;
      // NVRTC looks at the source's file, but is given its text.
      std::erase(reads.files, job_.name);
    } while (learn_early(reads.files, result.log));

    Disk disk;
    CachedHeader cached;
    std::uint64_t bytes = 0;
    bool is_stable = true;
    bool varies = false;
    for (const auto& name : reads.files) {
      const std::string real = workspace_.path(name);
      cached.deps.push_back({Dependency::Is::content, name, disk.digest(real).value_or(Digest{})});
      bytes += disk.stamp(real).size;
      varies = varies || root_of(name) == kGeneratedRoot;
      is_stable = is_stable && (root_of(name) == kStandIns || is_older(real, start_ns));
    }
    cached.seen = disk.observations();
    const std::string own = workspace_.path("") + "/";
    for (auto& observation : cached.seen) {
      if (observation.dep.path.starts_with(own)) {
        observation.dep.path.erase(0, own.size());
      }
    }
    for (const auto& name : reads.absent) {
      const auto kind = disk.kind(workspace_.path(name));
      cached.deps.push_back({kind, name, {}});
      is_stable = is_stable && kind != Dependency::Is::file;
    }
    const auto made = result.made_header ? stamp_of_entry(file) : std::nullopt;
    if (!made && contains(result.log, "precompiled header file") &&
        !contains(result.log, "creating precompiled")) {
      // The disk or the heap was full. Fall back on a plain run, whose log does not mention that.
      family_.useless_for = cached.deps;
      return std::nullopt;
    }
    if (made && !varies && bytes >= kMinHeaderBytes && made->size <= budget) {
      store(std::move(cached), file, is_stable);
    } else if (result.compiled) {
      std::erase_if(cached.deps,
                    [](const Dependency& dep) { return root_of(dep.path) == kGeneratedRoot; });
      family_.useless_for = std::move(cached.deps);
    }
    result.log = without_header_remarks(result.log);
    return made ? std::optional(std::move(result)) : std::nullopt;
  }

  /// Whether a file, and the symbolic link to it if `file` is one, last changed before `time_ns`.
  static bool is_older(const std::string& file, std::int64_t time_ns) {
    const auto own = stamp_of_entry(file);
    const auto real = stamp_of_entry(real_path(file));
    return own && real && !is_as_new_as(std::max(own->changed_ns, real->changed_ns), time_ns);
  }

  void store(CachedHeader cached, const std::string& file, bool is_stable) {
    cached.digest = hash_file(file);
    if (is_stable && rename(file.c_str(), (stem_ + ".pch").c_str()) == 0) {
      cached.stamp = stamp_of_entry(stem_ + ".pch").value_or(Stamp{});
      cached.host = host_id();
      replace_file(stem_ + ".kept", record::encode(cached), directory_);
    }
  }

  const RtcWorker& worker_;
  const Strings& macros_;
  RtcJob job_;
  std::size_t prefix_size_;
  Workspace& workspace_;
  std::string directory_;
  std::string family_file_;
  Family family_;
  /// The digest of the prefix's text, and the digest of that text with the early macros.
  Digest text_;
  Digest values_;
  std::string stem_;
  Descriptor header_;
};

}  // namespace

std::optional<RtcResult> run_precompiled(const RtcWorker& worker, const Toolchain& toolchain,
                                         const Strings& macros, RtcJob job, Workspace& workspace) {
  const std::uint64_t budget = header_budget(workspace.settings().environment);
  const std::size_t size = prefix_length(job.source, [&](const std::string& header) {
    return stamp_of_entry(workspace.path(path::join(kGeneratedRoot, header))).has_value();
  });
  if (size == 0 || budget == 0 || !has(toolchain.features, "-pch-messages=true")) {
    return std::nullopt;
  }
  try {
    return HeaderCache(worker, macros, std::move(job), size, workspace).run(toolchain, budget);
  } catch (const Error& error) {
    if (error.fault() != Fault::failed || workspace.timed_out) {
      throw;
    }
    log::debug("going on without a precompiled header: {}", error.what());
    return std::nullopt;
  }
}

}  // namespace kjit::compiler
