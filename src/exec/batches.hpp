#pragma once

#include <vector>

#include "exec/step.hpp"

// Which steps run as one, and what a step is expected to cost.

namespace kjit::exec {

/// Joins steps of one goal that can share a pass into as few batches as keep `cores` busy. Batching
/// changes no result, so it may depend on the machine.
std::vector<Step> make_batches(std::vector<Step> steps, std::size_t cores);
/// Divides goals into as few batches of at most `limit` as possible. They are dealt in turn, since
/// neighbours in a matrix tend to cost alike.
std::vector<std::vector<Goal>> deal(std::vector<Goal> goals, std::size_t limit);

/// What a compile that nothing is known of may take. Host code has no passes.
Usage guess_compile(std::size_t sources, std::size_t passes);
/// What a link or a generator that nothing is known of may take.
Usage guess_other();
/// What a step is expected to take: what it or a sibling took before, or a guess by its kind.
Usage estimate(const Step& step, const cache::History& history);
/// What to remember of a run, such that `estimate` gives it back.
Usage per_goal(const Step& step, const Usage& usage);

}  // namespace kjit::exec
