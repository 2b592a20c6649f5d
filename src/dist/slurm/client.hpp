#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "util/process.hpp"

namespace kjit::dist {

/// What one job may ask for. 0 is no known limit.
struct SlurmLimits {
  /// The most tasks in one array; 1 where the cluster has no arrays.
  std::size_t tasks = 1000;
  std::size_t nodes = 0;
  unsigned cpus = 0;
  std::uint64_t memory = 0;
  double seconds = 0;
  /// Nodes that are configured without their memory refuse every request for some.
  bool knows_memory = true;
};

/// A job array to submit. What the user's own options say of resources wins.
struct SlurmArray {
  std::string name;
  std::string script;
  /// Where each task's output goes, as INDEX.log.
  std::string directory;
  std::size_t tasks = 1;
  std::size_t at_once = 1;
  unsigned cpus = 1;
  std::uint64_t memory = 0;
  double seconds = 0;
  Strings excluded_nodes;
  Variables variables;
};

/// A task as squeue shows it.
struct QueuedTask {
  /// Such as "1234_5".
  std::string id;
  std::string state;
  std::string node;
  std::string reason;

  /// Whether the task has ended, or Slurm is cleaning up after it.
  [[nodiscard]] bool is_over() const;
};
/// The tasks of one array, by their index.
using Queue = std::map<std::size_t, QueuedTask>;

/// Runs Slurm's commands. Jobs are found by their names, which kjit makes unique, so a job whose
/// sbatch never got to answer can still be watched and cancelled.
class SlurmClient {
 public:
  /// `options` are the user's for sbatch. Throws Fault::usage for one that would break the array.
  SlurmClient(Strings options, const Environment& environment);

  /// Throws Fault::toolchain unless the commands are on PATH.
  void require_commands() const;
  /// The limits of the partition that the jobs would go to, as far as Slurm tells.
  [[nodiscard]] SlurmLimits limits() const;
  /// The user's --cpus-per-task, or 0.
  [[nodiscard]] unsigned chosen_cpus() const;
  /// Returns the job's id. Throws Fault::failed with sbatch's words.
  [[nodiscard]] std::string submit(const SlurmArray& array) const;
  /// The tasks of the jobs, by the job's name. Jobs that Slurm has forgotten are absent. Throws
  /// where squeue fails.
  [[nodiscard]] std::map<std::string, Queue> queue(const Strings& names) const;
  /// Cancels a job, after an interrupt too. A failure only gives a warning.
  void cancel(const std::string& name) const;

 private:
  /// The value of the last such option, or else of the variable that sbatch reads for it.
  [[nodiscard]] std::string option(std::string_view name, std::string_view letter = {},
                                   const char* variable = nullptr) const;
  [[nodiscard]] Command command(const std::string& program, const Strings& arguments) const;
  [[nodiscard]] std::string ask(const std::string& program, const Strings& arguments,
                                const Variables& variables = {}) const;

  Strings options_;
  const Environment& environment_;
};

}  // namespace kjit::dist
