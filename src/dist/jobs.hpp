#pragma once

#include <functional>
#include <vector>

#include "dist/partition.hpp"
#include "dist/timings.hpp"
#include "plan/planner.hpp"

// What variants cost, and what they have in common.

namespace kjit::dist {

using VariantList = std::vector<const Variant*>;

/// Each variant's jobs, from manifests, sources and `timings` alone: never from the cache. A
/// variant without a record gets a guess, scaled by how the guesses fit those that have one.
std::vector<Jobs> foresee_jobs(plan::Planner& planner, const VariantList& variants,
                               const Timings& timings);
/// Only the jobs that the cache does not spare, or with `force` all. Where `timings` has no time
/// for one, the cache's history may.
std::vector<Jobs> remaining_jobs(plan::Planner& planner, const VariantList& variants,
                                 const Timings& timings, bool force);
using StepFilter = std::function<bool(const Variant&, const Step&)>;
/// Picks the compiles that belong to other workers' assignments, and unless `links`, also the links
/// of artifacts that are not whole.
StepFilter beyond_assignments(plan::Planner& planner, Assignments assignments, bool links);
/// The cache's history, or what `earlier` says where it is silent.
/// Of those that are `spread`, only this worker's assignment.
Timings recorded_timings(plan::Planner& planner, const std::vector<Variant>& variants,
                         const Timings& earlier, const Assignments& spread);
/// The contents of a variant's sources and templates, which is the same in every checkout.
Digest sources_digest(const Variant& variant, Disk& disk);

}  // namespace kjit::dist
