#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/local/upkeep.hpp"
#include "common.hpp"
#include "fetch/downloads.hpp"
#include "util/error.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"

namespace kjit {
namespace {

struct ClearFlags {
  Strings names;
  std::string older_than;
  std::string max_size;
  std::string max_files;
  bool downloads = false;
};

constexpr int kStoreDepth = 3;

/// Throws for a directory that cannot be listed, which would otherwise pass for an empty one.
void require_readable(const std::string& directory, int depth) {
  struct stat status{};
  if (stat(directory.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
    return;
  }
  if (access(directory.c_str(), R_OK | X_OK) != 0 && errno != ENOENT) {
    throw os_error("read", directory);
  }
  for (const auto& name : depth > 0 ? list_directory(directory) : Strings{}) {
    require_readable(path::join(directory, name), depth - 1);
  }
}

int clear_cache_command(const CommonOptions& common, const ClearFlags& flags,
                        const Environment& environment) {
  cache::Sweep what{flags.names};
  parse_option("--older-than", flags.older_than, parse_duration, what.older_than);
  parse_option("--max-size", flags.max_size, parse_size, what.most.bytes);
  parse_option("--max-files", flags.max_files, parse_count, what.most.files);
  const cache::CachePlaces cache = cache::choose_cache(common.cache_dir, {}, environment);
  const bool is_given = !common.cache_dir.empty() || !environment.get("KJIT_CACHE_DIR").empty();
  if (cache.writable != cache.wanted && !cache.wanted.empty() &&
      (is_given || stamp_of_entry(cache::store_root(cache.wanted)))) {
    throw Error(Fault::failed,
                fmt::format("cannot clear the cache {}, which is not writable", cache.wanted),
                cache.writable.empty()
                    ? ""
                    : "builds store their entries elsewhere; for those, pass --cache-dir " +
                          cache.writable);
  }
  if (!common.cache_layers.empty()) {
    throw Error(Fault::usage, "clear-cache leaves layers as they are",
                "name the cache with --cache-dir");
  }
  if (cache.writable.empty()) {
    throw Error(Fault::failed, cache.obstacle);
  }
  const bool selects_entries = !flags.names.empty() || !flags.older_than.empty() ||
                               !flags.max_size.empty() || !flags.max_files.empty();
  cache::Size freed;
  if (selects_entries || !flags.downloads) {
    require_readable(cache::store_root(cache.writable), kStoreDepth);
    freed = cache::sweep(cache.writable, what);
  }
  if (freed.files == 0 && !flags.names.empty()) {
    log::warning("no entry was removed for {}", join(flags.names, ", "));
  }
  if (flags.downloads || !selects_entries) {
    freed += fetch::clear_downloads(cache.writable);
  }
  print_result(common.json ? fmt::format("{{\"freed_bytes\": {}, \"freed_files\": {}}}\n",
                                         freed.bytes, freed.files)
                           : fmt::format("freed {} in {} from {}\n", format_size(freed.bytes),
                                         plural(freed.files, "file"), cache.writable));
  return 0;
}

Subcommand describe_clear_cache() {
  const auto flags = std::make_shared<ClearFlags>();
  return {"clear-cache",
          "Remove entries from the cache",
          {"kjit clear-cache", "kjit clear-cache 'gemm_*'",
           "kjit clear-cache --older-than 30d --max-size 20G"},
          {{"NAME", "", "Globs on the names of variants and specs", &flags->names},
           {"--older-than", "TIME", "Those unused for this long", &flags->older_than},
           {"--max-size", "SIZE", "The least used, down to this size", &flags->max_size},
           {"--max-files", "N", "The least used, down to so many files", &flags->max_files},
           {"--downloads", "", "The directories fetched for `prebuilt`", &flags->downloads}},
          run_with(flags, clear_cache_command)};
}

const Registration clear_cache_registration(30, describe_clear_cache);

}  // namespace
}  // namespace kjit
