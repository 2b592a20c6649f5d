#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "cache/local/store.hpp"

// A cache's size and counters, and making it smaller. Builds may run meanwhile: one that loses an
// entry makes it again. Only files with the names that kjit gives, below `store_root`, are touched.

namespace kjit::cache {

/// Which entries to remove: of those that `names` matches (all, if it is empty), the ones unused
/// for `older_than` seconds, and then the least recently used until the cache fits `most`.
struct Sweep {
  Strings names;
  std::optional<double> older_than;
  Size most{UINT64_MAX, UINT64_MAX};
  /// Paths of entries that stay in any case.
  std::set<std::string> spared;
};

/// Removes entries, and returns what was freed. A sweep with neither age nor size removes all that
/// `names` matches.
Size sweep(const std::string& directory, const Sweep& what);
Size measure(const std::string& directory);

struct Counts {
  /// Hits and misses count artifacts, over all builds.
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  /// What the last measurement found, plus what builds have added since.
  Size size;
  std::int64_t measured_at = 0;
  KJIT_FIELDS(hits, misses, size, measured_at)
};

Counts read_counts(const std::string& directory);
/// Adds to the counters if the directory can be written, and returns them.
Counts add_counts(const std::string& directory, std::uint64_t hits, std::uint64_t misses,
                  const Size& added);

/// KJIT_CACHE_MAX_SIZE and KJIT_CACHE_MAX_FILES, or their defaults.
Size cache_caps(const Environment& environment);
/// Evicts where `counts` says that the cache may have outgrown its caps.
void keep_within(const std::string& directory, const Counts& counts, const Size& caps,
                 std::set<std::string> spared);

}  // namespace kjit::cache
