#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "util/hash.hpp"
#include "util/process.hpp"
#include "util/text.hpp"

namespace kjit::dist {

/// One run of a compiler, linker or generator for one artifact.
struct Job {
  /// What it has in common with the jobs of other artifacts that have the same `identity`.
  enum class Shares : std::uint8_t { nothing, parse, everything };

  /// Such as "a.cu", "a.cu and 3 more" or "link", with " #2" for a namesake. Empty for device code.
  std::string name;
  /// What the job takes when it runs alone.
  Usage usage;
  bool is_recorded = false;
  Shares shares = Shares::nothing;
  Digest identity;
  /// Equal for jobs that compile the same text, and so may turn out equal after preprocessing.
  Digest source_digest;
  /// It is a unit that one worker can compile for another to link.
  bool is_separable = false;
};
using Jobs = std::vector<Job>;

/// Which of an artifact's jobs a worker runs: by default, all.
struct Assignment {
  /// One worker is an artifact's home, and runs all but the `units`. The others run only theirs.
  bool is_home = true;
  /// Sorted names of jobs.
  Strings units;
  KJIT_FIELDS(is_home, units)

  [[nodiscard]] bool is_whole() const { return is_home && units.empty(); }
  [[nodiscard]] bool includes(const std::string& job) const {
    return std::ranges::binary_search(units, job) != is_home;
  }
};
/// Assignments by the artifact's path in the AOT directory.
using Assignments = std::map<std::string, Assignment>;

/// What one worker builds.
struct Part {
  /// The worker's assignments, by the artifact's index.
  std::map<std::size_t, Assignment> assignments;
  /// The CPU time of the part's jobs, with those that artifacts share counted once.
  double seconds = 0;
};

/// Divides artifacts into parts whose times are in proportion to `shares`.
///
/// Artifacts with a job in common stay together, unless they are too many for one part and the
/// job is a small fraction of each piece's time. Batches, and jobs that compile the same text, stay
/// together unless cutting them ends the build clearly sooner. The result follows from the times,
/// the order of the artifacts and which digests are equal, in integer arithmetic, so it is the same
/// on every machine. With `spreads`, the units of an artifact that would fill much of a part may go
/// to several.
std::vector<Part> partition(const std::vector<Jobs>& artifacts, const std::vector<unsigned>& shares,
                            bool spreads);

}  // namespace kjit::dist
