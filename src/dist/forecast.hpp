#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "dist/partition.hpp"

namespace kjit::dist {

/// The machines or Slurm tasks that share a build.
struct WorkerPool {
  /// How many machines or tasks run at once. 0 leaves that to the amount of work.
  std::size_t workers = 1;
  /// The CPUs of each worker.
  unsigned cpus = 1;
  /// Where this is more than `workers`, tasks may wait in a queue for a free worker.
  std::size_t most_tasks = 0;
  /// Workers may share out the units of a long library.
  bool spreads = false;
};

/// What a build is expected to take.
struct Forecast {
  struct Task {
    std::map<std::size_t, Assignment> assignments;
    double wall_seconds = 0;
    std::uint64_t peak_bytes = 0;
  };

  /// The tasks in the order in which they are to start. None is empty.
  std::vector<Task> tasks;
  std::size_t workers = 1;
  unsigned cpus = 1;
  double cpu_seconds = 0;
  double wall_seconds = 0;
  /// The peak memory of one worker, if its largest jobs run at once.
  std::uint64_t peak_bytes = 0;
  std::size_t jobs = 0;
  std::size_t recorded_jobs = 0;
  Job longest;
  std::size_t longest_artifact = 0;
};

/// Divides the artifacts among the workers. With a queue the tasks get shorter and shorter, so that
/// workers whose first tasks were misjudged still end together.
Forecast forecast(const std::vector<Jobs>& artifacts, const WorkerPool& pool);

/// The forecast as text for people. `paths` names the artifacts.
std::string format_forecast(const Forecast& forecast, const std::vector<std::string>& paths);
/// The forecast as a JSON object on one line.
std::string format_forecast_json(const Forecast& forecast, const std::vector<std::string>& paths);

}  // namespace kjit::dist
