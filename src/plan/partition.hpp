#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/hash.hpp"
#include "toolchain/workspace.hpp"

namespace kjit {

/// One run of a compiler, linker or generator for one artifact.
struct Job {
  /// What it has in common with the jobs of other artifacts that have the same `identity`.
  enum class Shares : std::uint8_t { nothing, parse, everything };

  /// Such as "a.cu", "a.cu and 3 more" or "link". Empty for device code, which is one job.
  std::string name;
  /// When it runs alone.
  Usage usage;
  bool is_recorded = false;
  Shares shares = Shares::nothing;
  Digest identity;
  /// Equal for jobs that compile the same text, and so may turn out equal after preprocessing.
  Digest kin;
};
using Jobs = std::vector<Job>;

/// The artifacts that one worker builds, by their indices.
struct Part {
  std::vector<std::size_t> members;
  /// With all that they share counted once.
  double seconds = 0;
};

/// Divides artifacts into parts whose times are in proportion to `shares`.
///
/// Artifacts with a job in common stay together, unless they are too many for one part and the
/// job is a small fraction of each piece's time. Batches and kin stay together unless cutting them
/// ends the build clearly sooner. The result follows from the times, the order of the artifacts
/// and which digests are equal, in integer arithmetic, so it is the same on every machine.
std::vector<Part> partition(const std::vector<Jobs>& artifacts,
                            const std::vector<unsigned>& shares);

}  // namespace kjit
