#pragma once

#include <functional>
#include <vector>

#include "plan/partition.hpp"
#include "plan/project.hpp"
#include "plan/timings.hpp"

// What variants cost, and what they have in common.

namespace kjit {

using VariantList = std::vector<const Variant*>;

/// Each variant's jobs, from manifests, sources and `timings` alone: never from the cache. A
/// variant without a record gets a guess, scaled by how the guesses fit those that have one.
std::vector<Jobs> foresee_jobs(Project& project, const VariantList& variants,
                               const Timings& timings);
/// Only the jobs that the cache does not spare, or with `force` all. Where `timings` has no time
/// for one, the cache's history may.
std::vector<Jobs> remaining_jobs(Project& project, const VariantList& variants,
                                 const Timings& timings, bool force);
using ActionFilter = std::function<bool(const Variant&, const Action&)>;
/// Picks the compiles that belong to other workers' portions, and unless `links`, also the links of
/// artifacts that are not whole.
ActionFilter beyond_portions(Project& project, Portions portions, bool links);
/// For the project's variants: the cache's history, or what `earlier` says where it is silent.
/// Of those that are `spread`, only this worker's portion.
Timings recorded_timings(Project& project, const Timings& earlier, const Portions& spread);
/// The contents of a variant's sources and templates, which is the same in every checkout.
Digest sources_digest(const Variant& variant, Disk& disk);

}  // namespace kjit
