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

WorkerPool slurm_pool(const SlurmOptions& options, const SlurmClient& client,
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
  /// One artifact to build: the builder's state for it, and its retry state.
  struct Item {
    std::string path;
    build::VariantState& state;
    /// A task has reported the artifact as built.
    bool is_reported = false;
    /// The artifact counts as done in the progress display.
    bool is_counted = false;
    std::size_t tries = 0;
    std::size_t refusals = 0;
    /// The artifact's units went to several tasks, so its link may need a task of its own.
    bool was_spread = false;
    /// Why the last try came to nothing, and the end of that task's output.
    std::string cause;
    std::string log;
    /// The least time and memory that the next try asks for.
    double seconds = 0;
    std::uint64_t memory = 0;
  };
  using Items = std::vector<Item*>;
  struct Task {
    Items members;
    std::size_t events_offset = 0;
    /// The task's id in Slurm, and its node once that is known.
    QueuedTask seen;
    double expected_seconds = 0;
    std::optional<Stopwatch> running;
    /// The task wrote its end record.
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
    ArrayRequest request;
    std::vector<Task> tasks;
    Strings excluded_nodes;
  };

  void adopt();
  void run_arrays();
  void replan();
  [[nodiscard]] bool is_open(const Item& item) const;
  /// The open items that no task has. Those that have had their tries fail here.
  Items unassigned();
  void give_up(Item& item);
  void submit(const Items& items);
  void submit_array(const Forecast& plan, const Items& items);
  Array& add_array(std::string directory, ArrayRequest request);
  [[nodiscard]] Error refusal_error(const std::string& more) const;
  void clean_up();

  // The functions from here on are in watch.cpp.
  /// Returns when there is something to plan: a task has left work undone, or all are over.
  void watch();
  /// Takes in a task's new events. With `is_old` they were written for an earlier planner, and
  /// count only for their times and finished artifacts.
  void read_task(Array& array, std::size_t index, bool is_old = false);
  void on_step(Task& task, const Event& event);
  void on_finished(Task& task, const Event::Finished& finished);
  void on_error(Task& task, const Event& event);
  /// Returns whether a task has left work undone.
  bool poll_queue();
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
  /// A list, since tasks and `by_path_` point into it.
  std::list<Item> items_;
  std::map<std::string, Item*> by_path_;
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
  /// How long squeue has been failing.
  std::optional<Stopwatch> outage_;
  /// For the timeline: when each lane's last span ends.
  std::vector<double> lane_ends_;
};

}  // namespace kjit::dist
