#pragma once

#include <functional>
#include <map>
#include <set>

#include "exec/scheduler.hpp"
#include "exec/workers.hpp"
#include "util/progress.hpp"

namespace kjit::exec {

/// What a step did, for a timeline. Times are seconds from the start of the build.
struct Span {
  std::string label;
  double start = 0;
  double seconds = 0;
  /// Spans of one lane do not overlap.
  std::size_t lane = 0;
  std::uint64_t peak_bytes = 0;
};

/// Runs a graph of steps, which can grow meanwhile. It batches steps, runs each goal once however
/// many ask for it, and repeats those that need a smaller batch, more memory, or a lock that
/// another process holds. Every such repetition is bounded. A goal whose inputs changed is only
/// reported, since it may have another key now.
class Executor {
 public:
  using Id = Scheduler::Id;
  using Ids = Scheduler::Ids;

  struct Hooks {
    std::function<StepRequest(const Step&)> request_for;
    std::function<Usage(const Step&)> estimate;
    std::function<bool(const Digest&)> is_locked;
    /// After each run of a step, and before anything that waits for it.
    std::function<void(const Step&, const StepResult&, Span)> finished;
  };

  /// After `patience` seconds in which it only waits for other processes, it does their work too.
  Executor(Capacity capacity, Hooks hooks, Progress* progress = nullptr, double patience = 0);

  /// Each step has one goal. Returns the new nodes, which are batches of the goals that were not
  /// under way already.
  Ids add(std::vector<Step> steps);
  /// A node that calls `next` once the others have ended, and lasts until the nodes that `next`
  /// returns have. `seconds` is what those are expected to take.
  Id then(const Ids& after, double seconds, std::function<Ids()> next);
  /// Until no node is left.
  void run(Workers& workers);
  /// From now on only links start, and the goals of a batch that fell apart.
  void stop() { is_stopping_ = true; }

  /// The node that was last given a goal.
  [[nodiscard]] Id node_of(const Digest& goal) const { return goals_.at(goal).node; }
  /// For a node that `add` has returned, until it starts.
  [[nodiscard]] const Step& step_of(Id id) const { return tasks_.at(id).step; }
  /// How a goal last ended: made, found, changed or failed. Null where it has not run.
  [[nodiscard]] const Outcome* outcome(const Digest& goal) const;

 private:
  /// What the runs so far have shown of a goal.
  struct GoalState {
    Id node = 0;
    bool is_under_way = false;
    std::optional<Outcome> outcome;
    compiler::TooNewInputs too_new;
    bool is_observable = true;
    bool needs_all_memory = false;
    /// The lock that it found taken, and how often it did.
    Digest busy_on;
    int busy_count = 0;
    /// It runs even where another process is making it.
    bool is_impatient = false;
  };
  struct Task {
    Step step;
    bool survives_stop = false;
    std::function<Ids()> next;
    Span span;
  };

  Id schedule(Step step, bool survives_stop, bool is_urgent = false);
  /// A node that waits, with no capacity, for other processes to free the locks of a step's goals.
  Id park(Step step, bool survives_stop);
  void start(const Scheduler::Start& start, Workers& workers);
  void finish(Id id, const StepResult& result);
  /// Decides whether the goal has ended. Where not, returns the most goals that its next batch may
  /// have, or kParked.
  std::optional<std::size_t> settle(const Step& step, const Goal& goal, Outcome& outcome);
  void end(const Goal& goal, std::optional<Outcome> outcome);
  void resume_parked(bool all);

  Capacity capacity_;
  Hooks hooks_;
  Progress* progress_;
  double patience_;
  Scheduler scheduler_;
  std::map<Digest, GoalState> goals_;
  /// Those of the goals that are under way.
  std::multiset<Digest> locks_;
  std::map<Id, Task> tasks_;
  Ids parked_;
  std::size_t running_ = 0;
  bool is_stopping_ = false;
  Stopwatch clock_;
};

}  // namespace kjit::exec
