#include "exec/capacity.hpp"

#include <fmt/format.h>

#include "util/error.hpp"
#include "util/machine.hpp"
#include "util/quantity.hpp"

namespace kjit::exec {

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
  const char* setting = asked_jobs.empty() ? "MAX_JOBS" : "-j";
  const std::string& jobs = asked_jobs.empty() ? environment.get(setting) : asked_jobs;
  const std::uint64_t count =
      jobs.empty() ? std::clamp<std::uint64_t>(machine.memory / kSmallestJob, 1, machine.cpus)
                   : parse_count(jobs, setting);
  if (count == 0) {
    throw Error(Fault::usage, fmt::format("{} must be at least 1", setting));
  }
  capacity.jobs = static_cast<unsigned>(std::min(count, kMostJobs));
  capacity.cores = std::min(capacity.jobs, machine.cpus);
  return capacity;
}

}  // namespace kjit::exec
