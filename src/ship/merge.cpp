#include "ship/merge.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "build/build_log.hpp"
#include "build/ownership.hpp"
#include "dist/shard.hpp"
#include "util/path.hpp"
#include "util/signals.hpp"

namespace kjit::ship {
namespace {

struct Part {
  std::string directory;
  aot::Index index;
  std::optional<dist::Shard> shard;
};

/// Where a file of the result comes from.
struct Source {
  std::string directory;
  std::string sha256;
};
using Sources = std::map<std::string, Source>;

std::string first_few(const Strings& names) {
  constexpr std::size_t kShown = 8;
  Strings shown = names;
  shown.resize(std::min(names.size(), kShown));
  return join(shown, ", ") +
         (names.size() > kShown ? fmt::format(" and {} more", names.size() - kShown) : "");
}

/// Keeps only the shard's own artifacts, since a reused directory may also hold outdated ones.
/// Throws if one of the shard's is missing.
void keep_own_artifacts(Part& part, const dist::Shard& shard) {
  std::set<std::string> lacking(shard.artifacts.begin(), shard.artifacts.end());
  std::erase_if(part.index.artifacts,
                [&](const Artifact& artifact) { return lacking.erase(artifact.path) == 0; });
  if (!lacking.empty()) {
    throw Error(
        Fault::failed,
        fmt::format("shard {}/{} in {} is incomplete: it is missing {}", shard.number, shard.count,
                    part.directory, first_few({lacking.begin(), lacking.end()})),
        "build that shard again");
  }
  std::erase_if(part.index.runtimes, [&](const aot::Runtime& runtime) {
    return std::ranges::none_of(part.index.artifacts, [&](const Artifact& artifact) {
      return (runtime.path.starts_with("lib/") &&
              has(artifact.contents.needs, path::name(runtime.path))) ||
             std::ranges::any_of(artifact.downloads, [&](const std::string& directory) {
               return path::is_under(runtime.path, directory);
             });
    });
  });
}

Part read_part(const std::string& given) {
  Part part{stamp_of_entry(given + "/index.json") ? given : path::join(given, "aot")};
  const std::string index_path = path::join(part.directory, "index.json");
  const auto text = try_read_file(index_path, aot::kLargestIndex + 1);
  if (!text) {
    throw Error(Fault::failed,
                fmt::format("{} is missing or is no AOT directory: it has no index.json", given));
  }
  part.index = aot::parse_index(*text, index_path);
  if (!contains(try_read_file(part.directory + "/checksums.txt").value_or(""),
                sha256(*text) + "  index.json")) {
    throw Error(Fault::failed,
                fmt::format("{} is damaged: checksums.txt does not vouch for it", index_path));
  }
  const std::string shard_path = path::join(part.directory, dist::kShardFile);
  if (stamp_of_entry(shard_path)) {
    keep_own_artifacts(
        part, part.shard.emplace(dist::parse_shard_file(read_file(shard_path), shard_path)));
  }
  return part;
}

void check_shards(const std::vector<Part>& parts) {
  const dist::Shard* first = nullptr;
  std::string described;
  std::set<std::size_t> present;
  std::size_t whole = 0;
  for (const auto& part : parts) {
    if (!part.shard) {
      continue;
    }
    const dist::Shard& shard = *part.shard;
    const std::string description = fmt::format("{} is {}/{} of plan {:.12}", part.directory,
                                                shard.number, shard.count, shard.plan);
    if (first == nullptr) {
      first = &shard;
      described = description;
    } else if (shard.plan != first->plan) {
      throw Error(Fault::failed,
                  fmt::format("the shards conflict: {}, and {}", described, description),
                  "give every shard the same sources, toolkit, options, --timings and N");
    }
    whole += present.insert(shard.number).second ? shard.artifacts.size() : 0;
  }
  Strings missing;
  for (std::size_t number = 1; first != nullptr && number <= first->count; ++number) {
    if (!present.contains(number)) {
      missing.push_back(fmt::format("{}/{}", number, first->count));
    }
  }
  if (!missing.empty()) {
    throw Error(Fault::failed,
                fmt::format("{} missing: {}", missing.size() == 1 ? "a shard is" : "shards are",
                            first_few(missing)));
  }
  if (first != nullptr && whole < first->total) {
    throw Error(
        Fault::failed,
        fmt::format(
            "{} of {} artifacts are missing, since --spread gave their units to several shards",
            first->total - whole, first->total),
        "link them with `kjit build` on the shards' cache, or build without --spread");
  }
}

/// Returns false for a file that an earlier part has too, and throws if the two differ.
bool add_source(Sources& sources, const std::string& path, const Source& source) {
  const auto [known, is_new] = sources.try_emplace(path, source);
  if (known->second.sha256 != source.sha256) {
    throw Error(Fault::failed, fmt::format("conflict: {} differs between {} and {}", path,
                                           known->second.directory, source.directory));
  }
  return is_new;
}

std::string read_source(const std::string& path, const Source& source) {
  stop_if_interrupted();
  const std::string file = path::join(source.directory, path);
  auto bytes = try_read_file(file);
  if (!bytes || sha256(*bytes) != source.sha256) {
    throw Error(Fault::failed,
                fmt::format("{} is {}", file, bytes ? "damaged: its checksum differs" : "missing"));
  }
  return std::move(*bytes);
}

void write_merged(const aot::Index& index, const Sources& sources, const std::string& out) {
  const std::string aot = out + "/aot";
  build::Ownership ownership(out);
  const build::BuildLog build_log = build::load_build_log(out);
  const aot::Index before = build::index_of(build_log);
  Strings names{"aot/index.json", "aot/checksums.txt"};
  for (const auto& [path, source] : sources) {
    const auto bytes = try_read_file(path::join(aot, path));
    if (!bytes || sha256(*bytes) != source.sha256) {
      names.push_back("aot/" + path);
    }
  }
  for (const auto& name : names) {
    ownership.check(name);
  }
  for (const auto& name : names) {
    ownership.claim(name);
  }
  // Side files are claimed now, since the build log that lists them is removed below.
  for (const auto& [path, record] : build_log.records) {
    for (const auto& name : record.side_files) {
      ownership.claim(name);
    }
  }
  make_directories(aot);
  for (const auto& [path, source] : sources) {
    // Archives of CI systems drop the mode, and a build makes libraries executable.
    const bool is_library = !path.starts_with("prebuilt/") &&
                            !is_one_of(path::extension(path), {".cubin", ".hsaco", ".ptx"});
    replace_file(path::join(aot, path), read_source(path, source), aot, is_library);
  }
  const std::string text = aot::format_index(index);
  replace_file(aot + "/index.json", text, aot);
  replace_file(aot + "/checksums.txt", aot::format_checksums(index, text), aot);
  Strings outdated;
  if (!build::is_foreign(out, path::join("aot", dist::kShardFile))) {
    outdated.emplace_back(dist::kShardFile);
  }
  std::ranges::transform(before.artifacts, std::back_inserter(outdated), &Artifact::path);
  std::ranges::transform(before.runtimes, std::back_inserter(outdated), &aot::Runtime::path);
  for (const auto& path : outdated) {
    if (!sources.contains(path)) {
      ownership.remove("aot/" + path);
    }
  }
  // The build log and status.json describe an earlier build, and not the merged directory.
  unlink(build::build_log_path(out).c_str());
  if (!build::is_foreign(out, build::kStatusFile)) {
    ownership.remove(build::kStatusFile);
  }
}

}  // namespace

aot::Index merge_directories(const Strings& directories, const std::string& out) {
  std::vector<Part> parts;
  std::ranges::transform(directories, std::back_inserter(parts), read_part);
  check_shards(parts);
  aot::Index index;
  Sources sources;
  for (const auto& part : parts) {
    for (const auto& artifact : part.index.artifacts) {
      if (add_source(sources, artifact.path, {part.directory, artifact.contents.sha256})) {
        index.artifacts.push_back(artifact);
      }
    }
    for (const auto& runtime : part.index.runtimes) {
      if (add_source(sources, runtime.path, {part.directory, runtime.sha256})) {
        index.runtimes.push_back(runtime);
      }
    }
  }
  for (const auto& [path, source] : sources) {
    read_source(path, source);
  }
  std::map<std::string, aot::Lack> lacking;
  for (const auto& part : parts) {
    for (const auto& lack : part.index.lacking) {
      if (!sources.contains(lack.path)) {
        lacking.try_emplace(lack.path, lack);
      }
    }
  }
  std::ranges::copy(std::views::values(lacking), std::back_inserter(index.lacking));
  std::ranges::sort(index.artifacts, {}, &Artifact::path);
  std::ranges::sort(index.runtimes, {}, &aot::Runtime::path);
  write_merged(index, sources, out);
  return index;
}

}  // namespace kjit::ship
