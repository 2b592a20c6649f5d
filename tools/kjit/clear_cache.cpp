#include <fmt/format.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/quantity.hpp"
#include "common.hpp"
#include "remote/downloads.hpp"
#include "store/upkeep.hpp"

namespace kjit {
namespace {

struct ClearFlags {
  Strings names;
  std::string older_than;
  std::string max_size;
  std::string max_files;
  bool downloads = false;
};

int clear_cache_command(const CommonOptions& common, const ClearFlags& flags,
                        const Environment& environment) {
  Sweep what{flags.names};
  if (!flags.older_than.empty()) {
    what.older_than = parse_duration(flags.older_than, "--older-than");
  }
  if (!flags.max_size.empty()) {
    what.most.bytes = parse_size(flags.max_size, "--max-size");
  }
  if (!flags.max_files.empty()) {
    what.most.files = parse_count(flags.max_files, "--max-files");
  }
  const CachePlaces cache = choose_cache(common.cache_dir, {}, environment);
  if (cache.writable != cache.wanted && !cache.wanted.empty()) {
    log::warning("the cache {} is not writable, and stays as it is", cache.wanted);
  }
  if (cache.writable.empty()) {
    throw Error(Fault::failed, cache.obstacle);
  }
  const bool selects_entries = !flags.names.empty() || !flags.older_than.empty() ||
                               !flags.max_size.empty() || !flags.max_files.empty();
  Size freed = selects_entries || !flags.downloads ? sweep(cache.writable, what) : Size{};
  if (freed.files == 0 && !flags.names.empty()) {
    log::warning("no entry was removed for {}", join(flags.names, ", "));
  }
  if (flags.downloads || !selects_entries) {
    freed += clear_downloads(cache.writable);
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
          [flags](const CommonOptions& common, Environment& environment) {
            return clear_cache_command(common, *flags, environment);
          }};
}

const Registration clear_cache_registration(30, describe_clear_cache);

}  // namespace
}  // namespace kjit
