#include "exec/executor.hpp"

#include "exec/batches.hpp"
#include "util/log.hpp"
#include "util/quantity.hpp"
#include "util/signals.hpp"

namespace kjit::exec {
namespace {

using Ending = Outcome::Ending;

constexpr std::size_t kParked = 0;
/// How often a goal may find its lock taken before it does without.
constexpr int kMostBusyTries = 32;
/// Longer than any one unit takes, since each who gives up needs the memory for it again.
constexpr double kLongestWait = 7200;

std::string label_of(const Step& step) {
  return step.goals[0].label +
         (step.goals.size() > 1 ? " and " + plural(step.goals.size() - 1, "more variant") : "");
}

Step with_goals(Step step, std::vector<Goal> goals) {
  step.goals = std::move(goals);
  return step;
}

/// For the progress line; empty where there is to be none.
std::string remark_on(const Outcome& outcome) {
  switch (outcome.ending) {
    case Ending::made:
      return outcome.reason.empty() ? "done" : outcome.reason;
    case Ending::found:
      return outcome.reason.empty() ? "already in the cache" : outcome.reason;
    case Ending::busy:
      return "another job is making it";
    case Ending::split:
      return fmt::format("split up, since {:.200}", outcome.reason);
    case Ending::failed:
      return "failed";
    default:
      return "";
  }
}

}  // namespace

Executor::Executor(Capacity capacity, Hooks hooks, Progress* progress, double patience)
    : capacity_(capacity),
      hooks_(std::move(hooks)),
      progress_(progress),
      patience_(patience > 0 ? patience : kLongestWait),
      scheduler_(capacity) {}

const Outcome* Executor::outcome(const Digest& goal) const {
  const auto found = goals_.find(goal);
  return found != goals_.end() && found->second.outcome ? &*found->second.outcome : nullptr;
}

Executor::Ids Executor::add(std::vector<Step> steps) {
  std::erase_if(steps, [&](const Step& step) {
    return std::exchange(goals_[step.goals[0].id].is_under_way, true);
  });
  for (auto& step : steps) {
    // Goals that share a lock but not their files need not wait for each other.
    Goal& goal = step.goals[0];
    goal.lock = locks_.contains(goal.lock) ? goal.id : goal.lock;
    locks_.insert(goal.lock);
  }
  Ids ids;
  for (auto& step : make_batches(std::move(steps), capacity_.cores)) {
    // A link completes an artifact, which is then kept even if the build is cut short.
    const bool is_link = step.kind == Step::Kind::link;
    ids.push_back(schedule(std::move(step), is_link, is_link));
  }
  return ids;
}

Executor::Id Executor::then(const Ids& after, double seconds, std::function<Ids()> next) {
  const Id id = scheduler_.add({seconds}, after);
  tasks_[id].next = std::move(next);
  return id;
}

Executor::Id Executor::schedule(Step step, bool survives_stop, bool is_urgent) {
  const auto bytes = [this, goal = step.goals[0].id] {
    const GoalState& state = goals_.at(goal);
    return state.needs_all_memory ? UINT64_MAX : hooks_.estimate(step_of(state.node)).peak_bytes;
  };
  // nvcc preprocesses an object for the host too.
  const bool has_host_pass =
      step.vendor == Vendor::cuda && step.unit.product == compiler::Unit::Product::object;
  const auto passes = static_cast<unsigned>(step.unit.archs.size() + (has_host_pass ? 1 : 0));
  const Id id =
      scheduler_.add({hooks_.estimate(step).seconds, bytes, std::max(passes, 1U), is_urgent});
  for (const auto& goal : step.goals) {
    goals_[goal.id].node = id;
  }
  tasks_[id] = {std::move(step), survives_stop};
  return id;
}

Executor::Id Executor::park(Step step, bool survives_stop) {
  const Id id = scheduler_.add({});
  for (const auto& goal : step.goals) {
    goals_[goal.id].node = id;
  }
  tasks_[id] = {std::move(step), survives_stop};
  return id;
}

void Executor::end(const Goal& goal, std::optional<Outcome> outcome) {
  GoalState& state = goals_[goal.id];
  state.is_under_way = false;
  state.outcome = std::move(outcome);
  locks_.erase(locks_.find(goal.lock));
}

void Executor::start(const Scheduler::Start& start, Workers& workers) {
  Task& task = tasks_.at(start.id);
  const Step& step = task.step;
  if (task.next) {
    scheduler_.finish(start.id, tasks_.extract(start.id).mapped().next());
  } else if (is_stopping_ && !task.survives_stop) {
    for (const auto& goal : step.goals) {
      end(goal, std::nullopt);
    }
    scheduler_.finish(start.id);
    tasks_.erase(start.id);
  } else if (start.threads == 0) {
    parked_.push_back(start.id);
  } else {
    StepRequest request = hooks_.request_for(step);
    const GoalState& first = goals_[step.goals[0].id];
    request.threads = start.threads;
    request.too_new = first.too_new;
    request.observes = request.observes && first.is_observable;
    for (const auto& goal : step.goals) {
      request.impatient = request.impatient || goals_[goal.id].is_impatient;
    }
    task.span = {label_of(step), clock_.seconds(), 0, start.lane};
    if (progress_ != nullptr) {
      progress_->started(start.lane, task.span.label, hooks_.estimate(step).seconds);
    }
    ++running_;
    workers.start(start.id, std::move(request));
  }
}

std::optional<std::size_t> Executor::settle(const Step& step, const Goal& goal, Outcome& outcome) {
  GoalState& state = goals_[goal.id];
  const std::size_t size = step.goals.size();
  const bool lacked_memory = outcome.ending == Ending::out_of_memory;
  if (outcome.ending == Ending::busy) {
    state.busy_on = outcome.lock;
    state.is_impatient = state.is_impatient || ++state.busy_count >= kMostBusyTries;
    return kParked;
  }
  if (outcome.ending == Ending::split && size > 1) {
    return std::clamp<std::size_t>(outcome.batch_limit, 1, size - 1);
  }
  if (lacked_memory || outcome.ending == Ending::died) {
    if (size > 1 || !std::exchange(state.needs_all_memory, true)) {
      log::write(log::Level::warning,
                 fmt::format(fmt::runtime(lacked_memory ? "{} was killed, probably for memory "
                                                          "({}); trying again with more room"
                                                        : "{}: {}; trying again"),
                             goal.label, outcome.reason));
      return (size + 1) / 2;
    }
    outcome.ending = Ending::failed;
    outcome.log += outcome.reason + "\n";
    if (lacked_memory) {
      outcome.was_killed = true;
      outcome.reason = fmt::format("killed for memory even when it ran alone ({}){}",
                                   outcome.reason, step.merged ? "; --no-unity needs less" : "");
    }
  } else if (outcome.ending == Ending::split) {
    outcome.ending = Ending::changed;
  }
  end(goal, outcome);
  return std::nullopt;
}

void Executor::finish(Id id, const StepResult& result) {
  if (!result.fatal.empty()) {
    throw Error(result.fault, result.fatal);
  }
  Task task = std::move(tasks_.extract(id).mapped());
  --running_;
  // By the most goals of a batch, and by whether the errors pointed at them.
  std::map<std::pair<std::size_t, bool>, std::vector<Goal>> repeats;
  Outcome shown{Ending::made};
  bool has_split = false;
  for (std::size_t i = 0; i < task.step.goals.size(); ++i) {
    const Goal& goal = task.step.goals[i];
    goals_[goal.id].too_new = result.too_new;
    goals_[goal.id].is_observable &= !result.is_disturbed;
    Outcome outcome = result.outcomes.at(i);
    if (const auto limit = settle(task.step, goal, outcome)) {
      repeats[{*limit, outcome.blamed}].push_back(goal);
    }
    has_split = has_split || outcome.ending == Ending::split;
    if (shown.ending != Ending::failed) {
      shown = std::move(outcome);
    }
  }
  task.span.seconds = clock_.seconds() - task.span.start;
  task.span.peak_bytes = result.usage.peak_bytes;
  hooks_.finished(task.step, result, task.span);
  if (progress_ != nullptr) {
    progress_->finished(task.span.lane, remark_on(shown));
  }

  task.step.goals.clear();
  Ids rest;
  for (auto& [kind, goals] : repeats) {
    const auto [limit, is_blamed] = kind;
    if (limit == kParked) {
      rest.push_back(park(with_goals(task.step, std::move(goals)), task.survives_stop));
      continue;
    }
    for (auto& batch : deal(std::move(goals), limit)) {
      rest.push_back(schedule(with_goals(task.step, std::move(batch)),
                              task.survives_stop || has_split, is_blamed));
    }
  }
  scheduler_.finish(id, rest);
}

void Executor::resume_parked(bool all) {
  std::erase_if(parked_, [&](Id id) {
    Task& task = tasks_.at(id);
    std::vector<Goal> free;
    std::vector<Goal> locked;
    for (const auto& goal : task.step.goals) {
      GoalState& state = goals_[goal.id];
      state.is_impatient = state.is_impatient || all;
      const bool is_dropped = is_stopping_ && !task.survives_stop;
      (state.is_impatient || is_dropped || !hooks_.is_locked(state.busy_on) ? free : locked)
          .push_back(goal);
    }
    if (free.empty()) {
      return false;
    }
    Ids rest{schedule(with_goals(task.step, std::move(free)), task.survives_stop)};
    if (!locked.empty()) {
      rest.push_back(park(with_goals(task.step, std::move(locked)), task.survives_stop));
    }
    scheduler_.finish(id, rest);
    tasks_.erase(id);
    return true;
  });
}

void Executor::run(Workers& workers) {
  // The seconds for which there has been nothing to do but wait for other processes.
  double idle = 0;
  while (true) {
    stop_if_interrupted();
    if (idle > patience_) {
      log::warning("the other process has finished nothing in {}, so this one does the work too",
                   format_duration(patience_));
    }
    resume_parked(idle > patience_);
    while (const auto next = scheduler_.next()) {
      start(*next, workers);
    }
    if (running_ == 0 && parked_.empty()) {
      return;
    }
    if (running_ == 0 && idle == 0) {
      const std::string what = fmt::format(
          "waiting for another process that is building {}{}", step_of(parked_[0]).goals[0].label,
          parked_.size() > 1 ? fmt::format(", and for {} more", parked_.size() - 1) : "");
      log::info("{}", what);
      if (progress_ != nullptr) {
        progress_->doing(what);
      }
    }
    const double pause = running_ == 0 ? std::clamp(idle, 0.01, 0.1) : 0.1;
    idle = running_ == 0 ? idle + pause : 0;
    for (const auto& [id, result] : workers.wait(pause)) {
      finish(id, result);
    }
  }
}

}  // namespace kjit::exec
