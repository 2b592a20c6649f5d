#include "exec/capacity.hpp"

#include <fmt/format.h>

#include "util/error.hpp"
#include "util/quantity.hpp"

namespace kjit::exec {

std::uint64_t choose_jobs(const std::string& asked_jobs, const Environment& environment,
                          const Resources& machine, std::uint64_t job_bytes) {
  const char* setting = asked_jobs.empty() ? "MAX_JOBS" : "-j";
  const std::string& jobs = asked_jobs.empty() ? environment.get(setting) : asked_jobs;
  const std::uint64_t count =
      jobs.empty() ? std::clamp<std::uint64_t>(machine.memory / job_bytes, 1, machine.cpus)
                   : parse_count(jobs, setting);
  if (count == 0) {
    throw Error(Fault::usage, fmt::format("{} must be at least 1", setting));
  }
  return count;
}

Capacity choose_capacity(const std::string& asked_jobs, const std::string& max_memory,
                         const Environment& environment) {
  /// The least memory for which another job is worth starting.
  constexpr std::uint64_t kSmallestJob = 256 * kMiB;
  constexpr std::uint64_t kMostJobs = 4096;
  const Resources machine = available_resources();
  Capacity capacity;
  capacity.memory = max_memory.empty() ? machine.memory - machine.memory / 10
                                       : parse_size(max_memory, "--max-memory");
  if (capacity.memory == 0 && !max_memory.empty()) {
    throw Error(Fault::usage, "--max-memory must be more than 0");
  }
  const std::uint64_t count = choose_jobs(asked_jobs, environment, machine, kSmallestJob);
  capacity.jobs = static_cast<unsigned>(std::min(count, kMostJobs));
  capacity.cores = std::min(capacity.jobs, machine.cpus);
  return capacity;
}

}  // namespace kjit::exec
