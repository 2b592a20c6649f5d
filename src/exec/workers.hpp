#pragma once

#include <deque>
#include <list>
#include <map>
#include <set>

#include "exec/protocol.hpp"
#include "util/channel.hpp"
#include "util/process.hpp"

namespace kjit::exec {

/// Where steps run. The scheduler has already decided that there is capacity for each.
class Workers {
 public:
  using Results = std::vector<std::pair<std::size_t, StepResult>>;

  virtual ~Workers() = default;
  void start(std::size_t id, StepRequest request) { queue_.emplace_back(id, std::move(request)); }
  /// The steps that have ended, by id. Without any, it returns after at most `seconds`.
  virtual Results wait(double seconds) = 0;

 protected:
  std::deque<std::pair<std::size_t, StepRequest>> queue_;
};

/// Runs one step at a time, in the calling thread.
class ThisProcess : public Workers {
 public:
  Results wait(double seconds) override;
};

/// Runs steps in `kjit step` processes. Each edge of a ninja build is such a process: it takes
/// whatever step is due, and exits once its own edge has ended. Where ninja has too few edges to
/// run for the steps that are due, spare processes are started.
class ProcessPool : public Workers {
 public:
  struct Edge {
    std::string name;
    Strings inputs;
  };

  explicit ProcessPool(const Environment& environment);
  /// Stops every process. A worker that loses its socket kills its compiler and tidies up.
  ~ProcessPool() override;

  /// `ninja` must keep going after an edge fails. The pool gives it its environment.
  void run_ninja(Command ninja, const std::vector<Edge>& edges);
  void end_edge(const std::string& name, bool succeeded) { edges_[name].succeeded = succeeded; }
  /// After the last step: lets ninja go through its remaining edges, unless one has failed.
  void finish();
  Results wait(double seconds) override;

 private:
  struct Worker {
    Channel channel;
    /// Empty until it has said its edge.
    std::string edge;
    std::optional<std::size_t> step;
    std::size_t goals = 0;
  };
  struct EdgeState {
    std::size_t open_inputs = 0;
    Strings dependents;
    std::optional<bool> succeeded;
  };

  /// Lets workers exit whose edges have ended, and gives the others the queued steps.
  void dispatch();
  /// False where the worker is gone.
  bool receive(Worker& worker, Results& results);
  void reap();

  Variables environment_;
  std::optional<Listener> listener_{std::in_place};
  std::list<Worker> workers_;
  std::map<std::string, EdgeState> edges_;
  /// Ninja and the spare workers, by name.
  std::map<std::string, Process> processes_;
  /// The edges that ninja can start and the spare workers, until they connect.
  std::set<std::string> expected_;
  std::size_t spares_started_ = 0;
  std::size_t false_starts_ = 0;
  bool has_met_an_edge_ = false;
};

/// The body of `kjit step`. Returns the exit status.
int run_worker(const std::string& edge, const Environment& environment);

}  // namespace kjit::exec
