#pragma once

#include "util/environment.hpp"
#include "util/machine.hpp"

namespace kjit::exec {

/// What all running steps may use together.
struct Capacity {
  unsigned jobs = 1;
  /// How many threads can really run at once.
  unsigned cores = 1;
  std::uint64_t memory = 0;
};

/// The number of jobs from -j, or else from MAX_JOBS, or else one for each of the machine's CPUs
/// as long as each job gets `job_bytes` of its memory. Throws Fault::usage.
std::uint64_t choose_jobs(const std::string& asked_jobs, const Environment& environment,
                          const Resources& machine, std::uint64_t job_bytes);

/// The capacity that follows from -j and --max-memory, which may be empty, MAX_JOBS and the
/// machine.
Capacity choose_capacity(const std::string& asked_jobs, const std::string& max_memory,
                         const Environment& environment);

}  // namespace kjit::exec
