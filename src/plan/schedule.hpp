#pragma once

#include <map>
#include <vector>

#include "plan/action.hpp"

namespace kjit {

/// The most goals that a goal's batch may have, where an earlier try has shown a need.
using BatchLimits = std::map<Digest, std::size_t>;

/// Joins actions that can share a pass into as few batches as keep `cores` busy. Batching changes
/// no result, so it may depend on the machine.
std::vector<Action> make_batches(std::vector<Action> actions, std::size_t cores,
                                 const BatchLimits& limits);

/// What a compile that nothing is known of may take. Host code has no passes.
Usage guess_compile(std::size_t sources, std::size_t passes);
/// Likewise for a link or a generator.
Usage guess_other();
/// What an action is expected to take: what it or a sibling took before, or a guess by its kind.
Usage estimate(const Action& action, const History& history);
/// What to remember of a run, such that `estimate` gives it back.
Usage per_goal(const Action& action, const Usage& usage);

/// The longest first, so that the build does not end on one core.
void order_by_length(std::vector<Action>& actions, const History& history);

}  // namespace kjit
