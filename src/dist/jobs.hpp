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
/// Each variant's jobs whose entries the cache lacks, or with `force` all. Where `timings` has no
/// time for a job, the cache's history is asked.
std::vector<Jobs> remaining_jobs(plan::Planner& planner, const VariantList& variants,
                                 const Timings& timings, bool force);
using StepFilter = std::function<bool(const Variant&, const Step&)>;
/// Picks the compiles that belong to other workers' assignments, and unless `links`, also the links
/// of artifacts that are not whole.
StepFilter beyond_assignments(plan::Planner& planner, Assignments assignments, bool links);
/// The times of the variants' jobs, from the cache's history or else from `earlier`. For an
/// artifact that is `spread`, only the jobs of this worker's assignment count.
Timings recorded_timings(plan::Planner& planner, const std::vector<Variant>& variants,
                         const Timings& earlier, const Assignments& spread);

}  // namespace kjit::dist
