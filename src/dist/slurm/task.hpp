#pragma once

#include "build/builder.hpp"

// A Slurm task is the planner's own command line, run again on a node with kTaskVariable set.

namespace kjit::dist {

/// Names the array's directory.
constexpr const char* kTaskVariable = "KJIT_SLURM_ARRAY";

bool is_slurm_task(const Environment& environment);
/// Builds this task's artifacts into the cache, and tells the planner. Returns the exit status.
int run_slurm_task(Request request, const cache::CachePlaces& cache, build::BuildOptions options,
                   const Environment& environment);

}  // namespace kjit::dist
