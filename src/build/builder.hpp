#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "build/flag_check.hpp"
#include "build/orders.hpp"
#include "build/round.hpp"
#include "plan/project.hpp"
#include "plan/schedule.hpp"
#include "remote/cache.hpp"

namespace kjit {

struct BuildOptions {
  unsigned jobs = 1;
  /// How many jobs can really run at once.
  unsigned cores = 1;
  std::uint64_t memory = 0;
  double time_limit = 0;
  std::string launcher;
  bool keep_going = false;
  bool force = false;
  /// Runs the steps one after another in this process, with no ninja and no output directory.
  bool in_process = false;
  /// Fetches no `prebuilt` directory, and uploads nothing.
  bool dry_run = false;
  Strings aot;
  std::string remote;
  bool remote_read_only = false;
};

struct Failure {
  std::string reason;
  std::string log;
  Digest key;
};

/// Where one variant stands in a build.
struct Standing {
  const Variant* variant = nullptr;
  Resolution resolution;
  /// The ids of the goals that it waits for.
  std::set<Digest> awaited;
  /// Why it had to be built; empty for a hit.
  std::string reason;
  bool compiled = false;
  /// Some of its entries came from the remote cache.
  bool fetched = false;
  std::optional<Failure> failure;
};

/// Gets the entries of a project's variants into the store, in rounds: plan what can run, run it,
/// and plan again with what was learnt.
class Builder {
 public:
  Builder(Project& project, BuildOptions options, Progress& progress);

  /// Resolves the variants that are neither done nor failed, and returns what they need, batched.
  std::vector<Action> plan();
  /// Until nothing more can be done. What has finished stays in `standings` if this throws.
  void run();
  /// Lets the next plan find what other machines have uploaded since the last.
  void ask_remote_again();
  /// Waits for uploads. False where the remote cache lacks some of this build's entries.
  bool finish_uploads();
  /// For an entry that turned out damaged: whoever has used it starts again.
  void reject(const std::string& entry);

  std::vector<Standing> standings;
  Work work;
  Size added;
  std::vector<Span> spans;
  /// Told of each finished step, once the standings show its result.
  std::function<void(const Action&, const Report&)> observer;
  /// Picks the actions that are not this builder's to run.
  std::function<bool(const Variant&, const Action&)> leaves_to_others;

 private:
  /// What the tries so far have shown of a goal.
  struct Trouble {
    bool needs_all_memory = false;
    /// It has waited long enough for another process.
    bool impatient = false;
    /// It shared a pass with a bad variant, and is built even if the build stops.
    bool promised = false;
    bool made = false;
    bool is_observable = true;
    Suspects suspects;
    std::optional<Digest> busy_on;
    std::optional<Failure> failure;
    std::vector<std::size_t> users;
  };

  /// How often a job of one variant has run in vain. A goal's id cannot count that, since a job
  /// that changes its own inputs has a new id each time.
  struct Tries {
    int count = 0;
    int busy = 0;
    /// The smallest batch that fell apart around it.
    std::size_t batch = SIZE_MAX;
    /// Jobs that are planned together and look alike count once.
    bool is_counted = false;
    std::string cause;
  };

  /// False, with the standing failed, where the action has had all its tries.
  bool may_try(std::size_t index, const Action& action);
  /// Returns whether the outcome has another cause than the try before.
  bool count_try(const Action& action, const Goal& goal, const Outcome& outcome);
  /// Returns the standing's actions that no other standing has asked for.
  std::vector<Action> resolve(std::size_t index);
  std::vector<Action> resolve_all();
  /// Returns whether any of the actions' entries came.
  bool fetch_from_remote(const std::vector<Action>& actions);
  /// These two fail the standing where they must.
  bool fetch_pinned(Standing& standing);
  void check_limits(Standing& standing);
  void run_rounds();
  void note_miss(Standing& standing);
  void wait_for_others(const std::vector<Action>& actions);
  void run_actions(std::vector<Action> actions);
  Order order_for(const Action& action);
  Round::Verdict judge(const Action& action, const Report& report);
  /// Returns a word for the progress line.
  std::string settle(const Action& action, const Goal& goal, const Outcome& outcome);
  void fail(const Goal& goal, Failure failure);
  std::optional<Action> follow_up(const Action& action, const Report& report);
  [[nodiscard]] bool is_stopping() const { return failed_ && !options_.keep_going; }

  Project& project_;
  BuildOptions options_;
  Progress& progress_;
  FlagCheck flag_check_;
  std::map<Digest, Trouble> troubles_;
  /// By the standing, and by what the job is for.
  std::map<std::pair<std::size_t, Digest>, Tries> tries_;
  /// The goals of this round, and the locks that they take.
  std::set<Digest> asked_;
  std::set<Digest> locks_;
  BatchLimits limits_;
  bool failed_ = false;
  bool planned_ = false;
  bool has_asked_aot_ = false;
  std::int64_t planned_ns_ = 0;
  Stopwatch clock_;
  OrderWriter orders_;
  std::optional<RemoteCache> remote_;
  /// These two exist only once there is work.
  std::optional<History> history_;
  std::optional<Ninja> ninja_;
};

}  // namespace kjit
