// What a build makes of its steps' reports.
#include "base/log.hpp"
#include "base/quantity.hpp"
#include "build/builder.hpp"

namespace kjit {
namespace {

using Ending = Outcome::Ending;

/// How often a job may run and still be wanted.
constexpr int kMostJobTries = 8;
/// How often it may find its lock taken before it does without.
constexpr int kMostBusyTries = 32;

/// What a job is for, whatever its inputs hold.
Digest purpose_of(const Action& action, const Goal& goal) {
  return hash_value(std::tuple(action.kind, goal.label, action.unit.sources, action.unit.archs));
}

void show_failure(const std::string& log) {
  constexpr std::size_t kMostLines = 60;
  Strings shown;
  for (const auto line : lines(log)) {
    if (!line.starts_with("# ") && shown.size() < kMostLines) {
      shown.push_back(fmt::format("{:.1000}", line));
    }
  }
  log::relay(log::Level::warning, join(shown, "\n"));
}

}  // namespace

void Builder::fail(const Goal& goal, Failure failure) {
  failure.key = goal.key.digest();
  Trouble& trouble = troubles_[goal.id];
  for (const auto user : trouble.users) {
    if (!standings[user].failure) {
      standings[user].failure = failure;
    }
  }
  trouble.failure = std::move(failure);
  failed_ = true;
}

bool Builder::may_try(std::size_t index, const Action& action) {
  const auto found = tries_.find({index, purpose_of(action, action.goals[0])});
  if (found == tries_.end()) {
    return true;
  }
  Tries& tries = found->second;
  tries.is_counted = false;
  if (tries.count >= kMostJobTries && !standings[index].failure) {
    const std::string reason = fmt::format(
        "gave up after {} tries: {}", kMostJobTries,
        tries.cause.empty() ? "its inputs keep changing, or its entry keeps leaving the cache"
                            : tries.cause);
    standings[index].failure = {reason, reason + "\n", action.goals[0].key.digest()};
    failed_ = true;
  }
  return tries.count < kMostJobTries;
}

bool Builder::count_try(const Action& action, const Goal& goal, const Outcome& outcome) {
  const Ending ending = outcome.ending;
  const bool is_done = ending == Ending::made || ending == Ending::found;
  const bool falls_apart =
      action.goals.size() > 1 &&
      (ending == Ending::split || ending == Ending::out_of_memory || ending == Ending::died);
  Trouble& trouble = troubles_[goal.id];
  bool is_news = false;
  for (const auto user : trouble.users) {
    Tries& tries = tries_[{user, purpose_of(action, goal)}];
    const std::string cause = is_done ? "" : outcome.reason;
    is_news = std::exchange(tries.cause, cause) != cause || is_news;
    if (std::exchange(tries.is_counted, true)) {
      continue;
    }
    if (ending == Ending::busy && ++tries.busy <= kMostBusyTries) {
      trouble.impatient = trouble.impatient || tries.busy == kMostBusyTries;
    } else if (falls_apart && action.goals.size() < tries.batch) {
      tries.batch = action.goals.size();
    } else {
      ++tries.count;
    }
  }
  return is_news;
}

std::string Builder::settle(const Action& action, const Goal& goal, const Outcome& outcome) {
  Trouble& trouble = troubles_[goal.id];
  project_.store.forget(goal.key.digest());
  trouble.busy_on.reset();
  const bool is_news = count_try(action, goal, outcome);
  switch (outcome.ending) {
    case Ending::made:
    case Ending::found:
      trouble.made = true;
      for (const auto user : trouble.users) {
        standings[user].awaited.erase(goal.id);
        standings[user].compiled =
            standings[user].compiled ||
            (outcome.ending == Ending::made &&
             (action.kind == Action::Kind::compile || action.kind == Action::Kind::link));
      }
      return !outcome.reason.empty()           ? outcome.reason
             : outcome.ending == Ending::found ? "already in the cache"
                                               : "done";
    case Ending::busy:
      trouble.busy_on = outcome.lock;
      return "another job is making it";
    case Ending::changed:
      if (is_news) {
        log::info("{}: {}; trying again", goal.label, outcome.reason);
      }
      return "";
    case Ending::split:
      limits_[goal.id] = std::max<std::size_t>(outcome.batch_limit, 1);
      trouble.promised = !outcome.blamed;

      return fmt::format("split up, since {:.200}", outcome.reason);
    case Ending::out_of_memory:
      if (action.goals.size() > 1) {
        limits_[goal.id] = (action.goals.size() + 1) / 2;
      }
      if (action.goals.size() > 1 || !std::exchange(trouble.needs_all_memory, true)) {
        log::warning("{} was killed, probably for memory ({}); trying again with more room",
                     goal.label, outcome.reason);
        return "";
      }
      fail(goal, {fmt::format("killed for memory even when it ran alone ({}){}", outcome.reason,
                              action.merged ? "; --no-unity needs less" : ""),
                  outcome.log + outcome.reason + "\n"});
      return "failed";
    case Ending::died:
      if (action.goals.size() > 1) {
        limits_[goal.id] = (action.goals.size() + 1) / 2;
      }
      if (action.goals.size() > 1 || !std::exchange(trouble.needs_all_memory, true)) {
        log::warning("{}: {}; trying again", goal.label, outcome.reason);
        return "";
      }
      fail(goal, {outcome.reason, outcome.reason + "\n"});
      return "failed";
    default:
      fail(goal, {outcome.reason, outcome.log});
      return "failed";
  }
}

std::optional<Action> Builder::follow_up(const Action& action, const Report& report) {
  // The error of a bad variant should not have to wait for the next round.
  if (const auto blamed = std::ranges::find(report.outcomes, true, &Outcome::blamed);
      blamed != report.outcomes.end()) {
    Action alone = action;
    alone.goals = {action.goals[static_cast<std::size_t>(blamed - report.outcomes.begin())]};
    return action.goals.size() > 1 ? std::optional(std::move(alone)) : std::nullopt;
  }
  if (action.kind == Action::Kind::generate || action.kind == Action::Kind::render) {
    return std::nullopt;
  }
  std::optional<Action> next;
  for (const auto& goal : action.goals) {
    for (const auto user : std::vector(troubles_[goal.id].users)) {
      const Standing& standing = standings[user];
      const bool needs_link =
          action.kind == Action::Kind::compile && action.unit.product != Unit::Product::device_code;
      if (!standing.awaited.empty() || standing.failure || standing.resolution.product ||
          (next && needs_link)) {
        continue;
      }
      // Any others are planned again in the next round.
      auto fresh = resolve(user);
      if (fetch_from_remote(fresh)) {
        fresh = resolve(user);
      }
      if (!next && !fresh.empty() && (fresh[0].kind == Action::Kind::link || action.merged)) {
        next = std::move(fresh[0]);
      }
    }
  }
  return next;
}

Round::Verdict Builder::judge(const Action& action, const Report& report) {
  added += report.added;
  if (!report.fatal.empty()) {
    throw Error(report.fault, report.fatal);
  }
  work = {work.compiles + report.work.compiles, work.links + report.work.links,
          work.generators + report.work.generators};
  for (const auto& command : report.commands) {
    log::debug("$ {}", command);
  }
  for (const auto& entry : report.damaged) {
    reject(entry);
  }
  if (!report.warnings.empty()) {
    log::write(log::Level::warning,
               fmt::format("while building {}:\n{}", action.goals[0].label, report.warnings));
  }
  Round::Verdict verdict;
  std::string shown;
  for (std::size_t i = 0; i < action.goals.size(); ++i) {
    const Outcome& outcome = report.outcomes[i];
    troubles_[action.goals[i].id].suspects = report.suspects;
    troubles_[action.goals[i].id].is_observable &= !report.is_disturbed;
    const std::string remark = settle(action, action.goals[i], outcome);
    verdict.remark = verdict.failed ? verdict.remark : remark;
    verdict.failed = verdict.failed || remark == "failed";
    if (outcome.ending == Ending::failed && std::exchange(shown, outcome.log) != outcome.log) {
      show_failure(outcome.log);
    }
  }
  if (report.work.compiles + report.work.links + report.work.generators > 0 &&
      std::ranges::count(report.outcomes, Ending::made, &Outcome::ending) > 0) {
    history_->note(action.history, per_goal(action, report.usage));
  }
  verdict.next = follow_up(action, report);
  if (observer) {
    observer(action, report);
  }
  return verdict;
}

}  // namespace kjit
