// How a build gets from variants to the steps that they need now.
#include <numeric>

#include "build/builder.hpp"
#include "build/reuse.hpp"
#include "plan/limits.hpp"
#include "util/log.hpp"
#include "util/signals.hpp"

namespace kjit::build {

void Builder::fail(VariantState& state, Failure failure) {
  if (!state.failure) {
    state.failure = std::move(failure);
  }
  stop_after_failure();
}

bool Builder::fetch_pinned(VariantState& state) {
  try {
    for (const auto& pin : state.variant->prebuilt) {
      if (!options_.dry_run) {
        planner_.pinned.need(pin);
      }
    }
    return true;
  } catch (const Error& error) {
    if (error.fault() != Fault::failed) {
      throw;
    }
    fail(state, {error.what(), std::string(error.what()) + "\n"});
    return false;
  }
}

void Builder::check_limits(VariantState& state) {
  const plan::Limits& limits = state.variant->limits;
  const std::string broken =
      plan::broken_limits(state.resolution.product->entry.contents.kernels, limits);
  if (!broken.empty()) {
    state.resolution.product.reset();
    state.reason = broken;
    fail(state, {broken, broken + "\n", hash_value(limits)});
  }
}

bool Builder::may_run(std::size_t index, const Step& step, const Digest& purpose) {
  constexpr int kMostTries = 8;
  const exec::Goal& goal = step.goals[0];
  if (const exec::Outcome* outcome = executor_.outcome(goal.id);
      outcome != nullptr && outcome->ending == exec::Outcome::Ending::failed) {
    fail(states[index], {outcome->reason, outcome->log, goal.key.digest(), outcome->was_killed});
    return false;
  }
  const Tries& tries = tries_[{index, purpose}];
  if (tries.count >= kMostTries) {
    const std::string reason = fmt::format(
        "gave up after {} tries: {}", kMostTries,
        tries.cause.empty() ? "its inputs keep changing, or its entry keeps leaving the cache"
                            : tries.cause);
    fail(states[index], {reason, reason + "\n", goal.key.digest()});
  }
  return tries.count < kMostTries;
}

std::vector<Step> Builder::resolve(std::size_t index) {
  VariantState& state = states[index];
  const Variant& variant = *state.variant;
  if (!fetch_pinned(state)) {
    return {};
  }
  const auto find = [&](Step& step) -> std::shared_ptr<const cache::Stored> {
    if (!options_.dry_run) {
      planner_.keep_sources(step);
    }
    if (options_.force) {
      planner_.maker.identify(step);
      const exec::Outcome* outcome = executor_.outcome(step.goals[0].id);
      if (outcome == nullptr || !outcome->has_entry()) {
        return nullptr;
      }
    }
    auto stored = planner_.find(step);
    if (stored && remote_) {
      state.fetched = state.fetched || remote_->was_downloaded(stored->path);
      remote_->offer(*stored);
    }
    return stored;
  };
  state.resolution = planner_.resolve(variant, planner_.request.mode, find);
  if (state.resolution.product) {
    check_limits(state);
    return {};
  }
  if (state.reason.empty() && explain_miss) {
    state.reason = options_.force ? "--force" : explain_miss(variant);
    log::debug("{}: {}", plan::artifact_path(variant, planner_.request.mode), state.reason);
  }
  std::vector<Step> steps = std::exchange(state.resolution.wanted, {});
  std::erase_if(steps, [&](const Step& step) {
    const exec::Goal& goal = step.goals[0];
    const Digest purpose =
        hash_value(std::tuple(step.kind, goal.label, step.unit.sources, step.unit.archs));
    if ((leaves_to_others && leaves_to_others(variant, step)) || !may_run(index, step, purpose)) {
      return true;
    }
    awaited_[index].push_back({goal.id, goal.key.digest(), purpose, step.kind,
                               step.kind == Step::Kind::compile &&
                                   step.unit.product != compiler::Unit::Product::device_code});
    return false;
  });
  return steps;
}

std::vector<Step> Builder::resolve(const Indices& which) {
  std::vector<Step> steps;
  std::map<Digest, std::size_t> by_goal;
  for (const auto index : which) {
    stop_if_interrupted();
    awaited_.erase(index);
    if (states[index].resolution.product || (states[index].failure && !options_.keep_going)) {
      continue;
    }
    for (auto& step : resolve(index)) {
      const auto [known, is_new] = by_goal.try_emplace(step.goals[0].id, steps.size());
      if (is_new) {
        steps.push_back(std::move(step));
      } else {
        add_once(steps[known->second].goals[0].names, states[index].variant->name);
      }
    }
  }
  return steps;
}

bool Builder::fetch_from_remote(const std::vector<Step>& steps) {
  if (!remote_ || options_.force || steps.empty()) {
    return false;
  }
  std::vector<cache::RemoteCache::Wanted> wanted;
  wanted.reserve(steps.size());
  for (const auto& step : steps) {
    wanted.push_back({step.goals[0].key.digest(), {step.paths, step.tree.get()}});
  }
  const std::vector<bool> came = remote_->fetch(wanted);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (came[i]) {
      planner_.store.forget(wanted[i].key);
    }
  }
  return std::ranges::count(came, true) > 0;
}

void Builder::refresh() {
  if (std::exchange(planned_ns_, wall_clock_ns()) != 0) {
    planner_.refresh();
  }
  ran_.clear();
}

std::vector<Step> Builder::plan(const Indices& which) {
  std::vector<Step> steps = resolve(which);
  // A goal that is wanted again after its run has seen other files than the planner did.
  if (std::ranges::any_of(steps,
                          [&](const Step& step) { return ran_.contains(step.goals[0].id); })) {
    refresh();
    steps = resolve(which);
  }
  // An entry that comes may lead to others: the objects to their link.
  constexpr int kMostFetches = 64;
  for (int fetches = 0; fetches < kMostFetches && fetch_from_remote(steps); ++fetches) {
    steps = resolve(which);
  }
  // For a lookup, asking first would only delay the compile, whose error names a wrong flag too.
  if (!options_.in_process && !is_stopping_) {
    flag_check_.check(steps, planner_);
  }
  return steps;
}

Builder::Indices Builder::prepare() {
  progress_.doing("planning");
  refresh();
  if (!options_.aot.empty() && !options_.force && !std::exchange(has_asked_aot_, true)) {
    reuse_prebuilt(planner_, states, options_.aot);
    for (auto& state : states) {
      if (state.resolution.product && !fetch_pinned(state)) {
        state.resolution = {};
      } else if (state.resolution.product) {
        check_limits(state);
      }
    }
  }
  Indices all(states.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::vector<Step> Builder::plan() { return plan(prepare()); }

}  // namespace kjit::build
