#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "dist/forecast.hpp"
#include "dist/slurm/client.hpp"
#include "dist/slurm/files.hpp"
#include "dist/timings.hpp"
#include "util/lock.hpp"

namespace kjit::dist {

struct SlurmOptions {
  Strings sbatch;
  /// Tasks at once, the CPUs of each, and the most memory for each. 0 leaves it to kjit.
  std::size_t workers = 0;
  unsigned cpus = 0;
  std::uint64_t memory = 0;
  std::size_t retries = 3;
  bool keep_going = false;
  bool force = false;
  /// False where entries come back through a remote cache.
  bool shares_cache = true;
  /// What the tasks run, and what they get beyond this process's environment.
  Strings command;
  Variables variables;
};

WorkerPool slurm_crew(const SlurmOptions& options, const SlurmClient& client,
                      const SlurmLimits& limits, const std::vector<Jobs>& artifacts);

/// Does what Builder::run does, with Slurm's nodes doing all the compiling. The cache decides what
/// is done: whatever it lacks when a task has gone is submitted again.
class SlurmBuild {
 public:
  /// Builds with equal requests and `settings` take over each other's jobs.
  SlurmBuild(plan::Planner& planner, build::Builder& builder, SlurmOptions options,
             const Timings& timings, const Digest& settings, Progress& progress);

  /// Leaves no job behind, unless the terminal hangs up or Slurm stops answering.
  void run();

 private:
  /// What is known of one of the builder's states.
  struct Errand {
    std::string path;
    /// A task has said that it is built.
    bool is_reported = false;
    /// It counts as done in the progress display.
    bool is_counted = false;
    std::size_t tries = 0;
    std::size_t refusals = 0;
    /// Its units went to several tasks, so its link may need a task of its own.
    bool was_spread = false;
    /// Why the last try came to nothing, and the end of that task's output.
    std::string cause;
    std::string log;
    /// What the next try asks for at least.
    double seconds = 0;
    std::uint64_t memory = 0;
  };
  struct Task {
    /// Indices of errands.
    std::vector<std::size_t> members;
    std::size_t event_read = 0;
    /// Its id in Slurm, and its node once that is known.
    QueuedTask seen;
    double expected_seconds = 0;
    std::optional<Stopwatch> running;
    /// It has said its last word.
    bool has_ended = false;
    bool has_failure = false;
    bool is_refused = false;
    bool lacks_memory = false;
    std::string error;
    int polls_missed = 0;
    bool is_over = false;
  };
  struct Array {
    std::string directory;
    ArrayRequest order;
    std::vector<Task> tasks;
    Strings excluded_nodes;
  };

  void adopt();
  void run_arrays();
  void replan();
  [[nodiscard]] bool is_open(std::size_t errand) const;
  /// The open errands that no task has. Those that have had their tries fail here.
  std::vector<std::size_t> unassigned();
  void give_up(std::size_t errand);
  void submit(const std::vector<std::size_t>& errands);
  void submit_array(const Forecast& plan, const std::vector<std::size_t>& errands);
  Array& add_array(std::string directory, ArrayRequest order);
  [[nodiscard]] Error refusal_error(const std::string& more) const;
  void clear_away();

  // These are in slurm_watch.cpp.
  /// Returns when there is something to plan: a task has left work undone, or all are over.
  void watch();
  /// With `is_old`, what a task said to an earlier planner, which counts only for its times.
  void hear(Array& array, std::size_t index, bool is_old = false);
  void hear_step(Task& task, const Event& event);
  void hear_finished(Task& task, const Event::Finished& finished);
  void hear_error(Task& task, const Event& event);
  /// Returns whether a task has left work undone.
  bool look_at_queue();
  bool close(Array& array, std::size_t index);
  void show_progress();

  plan::Planner& planner_;
  build::Builder& builder_;
  SlurmOptions options_;
  const Timings& timings_;
  Progress& progress_;
  SlurmClient client_;
  SlurmLimits limits_;
  /// Where the arrays' directories are, and how the names of this build's start.
  std::string home_;
  std::string prefix_;
  std::optional<Locks> lock_;
  std::vector<Errand> errands_;
  std::map<std::string, std::size_t> by_path_;
  std::list<Array> arrays_;
  /// By node, how its toolchain differs.
  std::map<std::string, std::string> refused_;
  cache::History history_;
  std::size_t built_ = 0;
  std::size_t wanted_ = 0;
  std::string shown_log_;
  bool is_stopping_ = false;
  bool leaves_jobs_ = false;
  Stopwatch clock_;
  /// Runs while squeue fails.
  std::optional<Stopwatch> outage_;
  /// For the timeline: when each lane's last span ends.
  std::vector<double> lane_ends_;
};

}  // namespace kjit::dist
