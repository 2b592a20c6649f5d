#include "build/builder.hpp"

#include <poll.h>

#include "base/lock.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "base/quantity.hpp"
#include "base/signals.hpp"
#include "build/reuse.hpp"
#include "plan/limits.hpp"

namespace kjit {

Builder::Builder(Project& project, BuildOptions options, Progress& progress)
    : project_(project), options_(std::move(options)), progress_(progress), orders_(project) {
  for (const auto& variant : project.variants) {
    if (variant.skipped.empty()) {
      standings.push_back({&variant});
    }
  }
  if (!options_.remote.empty()) {
    remote_.emplace(options_.remote, options_.remote_read_only || options_.dry_run,
                    project.environment, project.store, project.disk);
  }
}

void Builder::note_miss(Standing& standing) {
  // The build is about to run them.
  project_.reruns_generators = false;
  const Row row = project_.judge(*standing.variant);
  project_.reruns_generators = true;
  if (options_.force) {
    standing.reason = "--force";
  } else if (row.state == State::stale) {
    standing.reason = row.reason;
  } else if (const auto record = project_.ledger.records.find(row.artifact.path);
             record == project_.ledger.records.end()) {
    standing.reason = "first build";
  } else {
    standing.reason =
        record->second.has_file() ? "not in the cache" : "the last build did not make it";
  }
  log::debug("{}: {}", row.artifact.path, standing.reason);
}

bool Builder::fetch_pinned(Standing& standing) {
  try {
    for (const auto& pin : standing.variant->prebuilt) {
      project_.planner.pinned.need(pin);
    }
    return true;
  } catch (const Error& error) {
    if (error.fault() != Fault::failed) {
      throw;
    }
    standing.failure = {error.what(), std::string(error.what()) + "\n"};
    failed_ = true;
    return false;
  }
}

void Builder::check_limits(Standing& standing) {
  const Limits& limits = standing.variant->limits;
  const std::string broken =
      broken_limits(standing.resolution.product->entry.contents.kernels, limits);
  if (!broken.empty()) {
    standing.resolution.product.reset();
    standing.reason = broken;
    standing.failure = {broken, broken + "\n", hash_value(limits)};
    failed_ = true;
  }
}

std::vector<Action> Builder::resolve(std::size_t index) {
  Standing& standing = standings[index];
  if (!options_.dry_run && !fetch_pinned(standing)) {
    return {};
  }
  standing.resolution = project_.planner.resolve(
      *standing.variant, project_.request.mode,
      [&](Action& action) -> std::shared_ptr<const Stored> {
        if (!options_.dry_run) {
          orders_.keep_sources(action);
        }
        if (options_.force) {
          project_.planner.identify(action);
          if (!troubles_[action.goals[0].id].made) {
            return nullptr;
          }
        }
        auto stored =
            project_.store.find(action.goals[0].key.digest(), {action.roots, action.tree.get()});
        if (stored && remote_) {
          standing.fetched = standing.fetched || remote_->brought(stored->path);
          remote_->offer(*stored);
        }
        return stored;
      });
  standing.awaited.clear();
  if (standing.resolution.product) {
    check_limits(standing);
    return {};
  }
  if (standing.reason.empty()) {
    note_miss(standing);
  }
  std::vector<Action> fresh;
  for (auto& action : std::exchange(standing.resolution.wanted, {})) {
    if (leaves_to_others && leaves_to_others(*standing.variant, action)) {
      continue;
    }
    Goal& goal = action.goals[0];
    Trouble& trouble = troubles_[goal.id];
    standing.awaited.insert(goal.id);
    if (!trouble.failure && !may_try(index, action)) {
      continue;
    }
    if (trouble.users.empty() || trouble.users.back() != index) {
      trouble.users.push_back(index);
    }
    if (trouble.failure) {
      standing.failure = trouble.failure;
    }
    if (trouble.failure || !asked_.insert(goal.id).second) {
      continue;
    }
    // Goals that share a lock but not their files need not wait for each other.
    if (!locks_.insert(goal.lock).second) {
      goal.lock = goal.id;
    }
    fresh.push_back(std::move(action));
  }
  return fresh;
}

std::vector<Action> Builder::resolve_all() {
  asked_.clear();
  locks_.clear();
  for (auto& trouble : troubles_) {
    trouble.second.users.clear();
  }
  std::vector<Action> actions;
  for (std::size_t i = 0; i < standings.size(); ++i) {
    stop_if_interrupted();
    if (!standings[i].resolution.product && (!standings[i].failure || options_.keep_going)) {
      std::ranges::move(resolve(i), std::back_inserter(actions));
    }
  }
  return actions;
}

bool Builder::fetch_from_remote(const std::vector<Action>& actions) {
  if (!remote_ || options_.force || actions.empty()) {
    return false;
  }
  std::vector<RemoteCache::Wanted> wanted;
  for (const auto& action : actions) {
    wanted.push_back({action.goals[0].key.digest(), {action.roots, action.tree.get()}});
  }
  const std::vector<bool> came = remote_->fetch(wanted);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (came[i]) {
      project_.store.forget(wanted[i].key);
    }
  }
  return std::ranges::count(came, true) > 0;
}

void Builder::ask_remote_again() {
  if (remote_) {
    remote_->forget_misses();
  }
}

bool Builder::finish_uploads() { return !remote_ || remote_->finish(); }

std::vector<Action> Builder::plan() {
  progress_.doing("planning");
  if (std::exchange(planned_, true)) {
    project_.refresh();
  }
  if (!options_.aot.empty() && !options_.force && !std::exchange(has_asked_aot_, true)) {
    reuse_prebuilt(project_, standings, options_.aot);
    for (auto& standing : standings) {
      if (standing.resolution.product && !options_.dry_run && !fetch_pinned(standing)) {
        standing.resolution = {};
      } else if (standing.resolution.product) {
        check_limits(standing);
      }
    }
  }
  // An entry that comes may lead to others: the objects to their link.
  std::vector<Action> actions = resolve_all();
  constexpr int kMostFetches = 64;
  for (int fetches = 0; fetches < kMostFetches && fetch_from_remote(actions); ++fetches) {
    actions = resolve_all();
  }
  std::erase_if(actions, [&](const Action& action) {
    return is_stopping() && action.kind != Action::Kind::link &&
           !troubles_[action.goals[0].id].promised;
  });
  // For a lookup, asking first would only delay the compile, whose error names a wrong flag too.
  if (!options_.in_process) {
    flag_check_.check(actions, project_);
  }
  for (auto& action : actions) {
    for (const auto user : troubles_[action.goals[0].id].users) {
      add_once(action.goals[0].names, standings[user].variant->name);
    }
  }
  return make_batches(std::move(actions), options_.cores, limits_);
}

void Builder::reject(const std::string& entry) {
  log::warning("{} is damaged or gone, and is made again", entry);
  project_.store.reject(entry);
  for (auto& standing : standings) {
    if (standing.resolution.product && standing.resolution.product->path == entry) {
      standing.resolution = {};
      has_asked_aot_ = false;
      if (standing.reason.empty()) {
        standing.reason = "its cache entry was damaged";
      }
    }
  }
}

void Builder::wait_for_others(const std::vector<Action>& actions) {
  const Locks locks(project_.store.lock_file());
  const std::string what =
      fmt::format("waiting for another process that is building {}{}", actions[0].goals[0].label,
                  actions.size() > 1 ? fmt::format(", and for {} more", actions.size() - 1) : "");
  log::info("{}", what);
  progress_.doing(what);
  const auto is_free = [&](const Action& action) {
    return std::ranges::any_of(action.goals, [&](const Goal& goal) {
      return !locks.is_taken(troubles_[goal.id].busy_on.value_or(goal.lock));
    });
  };
  // Planning again costs more in a large build, so it is done less often.
  int pause_ms = 5;
  // Longer than any one unit takes, since each who gives up needs the memory for it again.
  constexpr double kLongestWait = 7200;
  const double patience = options_.time_limit > 0 ? options_.time_limit : kLongestWait;
  const Stopwatch clock;
  do {
    if (clock.seconds() > patience) {
      log::warning("the other process has finished nothing in {}, so this one does the work too",
                   format_duration(patience));
      for (const auto& action : actions) {
        for (const auto& goal : action.goals) {
          troubles_[goal.id].impatient = true;
          troubles_[goal.id].busy_on.reset();
        }
      }
      return;
    }
    pause_ms = std::min(pause_ms * 2, 100);
    poll(nullptr, 0, pause_ms + static_cast<int>(std::min<std::size_t>(standings.size(), 1000)));
    stop_if_interrupted();
  } while (std::ranges::none_of(actions, is_free));
}

void Builder::run() {
  run_rounds();
  // A long build gives time for edits after an artifact is done. They are taken in once.
  if (spans.empty() || is_stopping() || Disk().confirms(project_.disk.observations())) {
    return;
  }
  for (auto& standing : standings) {
    standing.resolution.product.reset();
  }
  has_asked_aot_ = false;
  run_rounds();
}

void Builder::run_rounds() {
  for (auto actions = plan(); !actions.empty(); actions = plan()) {
    // Sources come first, so that their errors and their flags are known before anything compiles.
    if (std::ranges::any_of(actions, makes_text)) {
      std::erase_if(actions, std::not_fn(makes_text));
    }
    const auto is_busy = [&](const Action& action) {
      return std::ranges::all_of(
          action.goals, [&](const Goal& goal) { return troubles_[goal.id].busy_on.has_value(); });
    };
    if (history_) {
      const Locks locks(project_.store.lock_file());
      for (auto& trouble : troubles_) {
        if (trouble.second.busy_on && !locks.is_taken(*trouble.second.busy_on)) {
          trouble.second.busy_on.reset();
        }
      }
    }
    if (std::ranges::all_of(actions, is_busy)) {
      wait_for_others(actions);
      continue;
    }
    std::erase_if(actions, is_busy);
    try {
      run_actions(std::move(actions));
    } catch (const Error&) {
      if (history_) {
        history_->save();
      }
      throw;
    }
    history_->save();
  }
}

void Builder::run_actions(std::vector<Action> actions) {
  if (!history_) {
    const CachePlaces& cache = project_.store.places();
    project_.store.prepare_to_write();
    if (cache.writable != cache.wanted) {
      log::warning("{}, so new entries go to {}; set KJIT_CACHE_DIR to choose another place",
                   cache.wanted.empty() ? "there is no HOME for a cache"
                                        : "the cache " + cache.wanted + " is not writable",
                   cache.writable);
    }
    collect_abandoned(store_root(cache.writable) + "/tmp", kTemporaryFile);
    collect_abandoned(scratch_base(project_.environment), kScratchDirectory);
    if (!options_.in_process) {
      ninja_.emplace(project_.out, project_.environment);
    }
    history_.emplace(cache);
    const auto missing = static_cast<std::size_t>(std::ranges::count_if(
        standings, [](const Standing& standing) { return !standing.resolution.product; }));
    log::info("building {} of {}", missing, plural(standings.size(), "artifact"));
  }
  order_by_length(actions, *history_);
  Round round{
      {}, {}, options_.jobs, options_.cores, options_.memory, options_.keep_going || is_stopping()};
  double seconds = 0;
  for (const auto& action : actions) {
    seconds += estimate(action, *history_).seconds;
    Ninja::Edge& edge = round.edges.emplace_back(
        Ninja::Edge{hash(temporary_name(action.goals[0].id.hex())).hex().substr(0, 20)});
    for (const auto& goal : action.goals) {
      for (const auto user : troubles_[goal.id].users) {
        const Variant& variant = *standings[user].variant;
        edge.modules.push_back(
            path::join(to_string(variant.vendor), path::plain_name(variant.name)));
      }
    }
  }
  const auto links =
      std::ranges::count_if(standings,
                            [&](const Standing& standing) {
                              return !standing.awaited.empty() &&
                                     standing.variant->spec->output == Output::library;
                            }) -
      std::ranges::count(actions, Action::Kind::link, &Action::kind);
  progress_.expect(actions.size() + static_cast<std::size_t>(std::max<std::ptrdiff_t>(links, 0)),
                   seconds, options_.cores);
  progress_.doing("starting jobs");
  planned_ns_ = wall_clock_ns();
  round.actions = std::move(actions);
  round.estimate = [&](const Action& action) {
    Usage usage = estimate(action, *history_);
    if (troubles_[action.goals[0].id].needs_all_memory) {
      usage.peak_bytes = UINT64_MAX;
    }
    return usage;
  };
  round.order = [&](const Action& action) { return order_for(action); };
  round.judge = [&](const Action& action, const Report& report) { return judge(action, report); };
  if (ninja_) {
    run_round(round, *ninja_, progress_, clock_, spans);
  } else {
    run_round_here(round, progress_, clock_, spans);
  }
}

Order Builder::order_for(const Action& action) {
  Order order = orders_.write(action);
  order.time_limit = options_.time_limit;
  order.launcher = options_.launcher;
  order.force = options_.force;
  order.impatient = std::ranges::any_of(
      action.goals, [&](const Goal& goal) { return troubles_[goal.id].impatient; });
  order.planned_ns = planned_ns_;
  order.clock_lag_ns = ninja_ ? ninja_->clock_lag_ns() : 0;
  order.observes = order.observes && troubles_[action.goals[0].id].is_observable;
  order.suspects = troubles_[action.goals[0].id].suspects;
  return order;
}

}  // namespace kjit
