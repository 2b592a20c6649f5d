#pragma once

#include <map>
#include <string>

#include "util/process.hpp"
#include "util/text.hpp"

namespace kjit::dist {

/// What each job took, by the job's name.
using JobTimes = std::map<std::string, Usage>;
/// A timings file: by the artifact's path in the AOT directory. Unlike a cache's history it can be
/// committed or passed between machines, so shards can agree on it.
using Timings = std::map<std::string, JobTimes>;

/// Each path is a file, or a directory of .json files. Of two records of one job the longer counts,
/// so their order does not matter.
Timings load_timings(const Strings& paths);
std::string format_timings(const Timings& timings);

}  // namespace kjit::dist
