#pragma once

#include "util/environment.hpp"

namespace kjit::exec {

/// What all running steps may use together.
struct Capacity {
  unsigned jobs = 1;
  /// How many threads can really run at once.
  unsigned cores = 1;
  std::uint64_t memory = 0;
};

/// From the values of -j and --max-memory, which may be empty, from MAX_JOBS and from the machine.
Capacity choose_capacity(const std::string& asked_jobs, const std::string& max_memory,
                         const Environment& environment);

}  // namespace kjit::exec
