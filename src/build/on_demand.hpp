#pragma once

#include "build/builder.hpp"
#include "build/demand.hpp"

namespace kjit {

/// What stays the same for all the questions that a process answers.
struct DemandSettings {
  CachePlaces cache;
  ToolChoices tools;
  BuildOptions options;
  Environment environment;
};

/// The options for compiling in this process on `cores` cores.
BuildOptions on_demand_options(unsigned cores, const Environment& environment);

/// The answer of the AOT directories or the cache, or the error that stands in its place. Nothing
/// where a compile is needed and allowed.
std::optional<Answer> look_up(Demand& demand, AotPath& directories, const DemandSettings& settings);

/// One answer for each demand. Those that can share a pass of the compiler do; all have one mode.
std::vector<Answer> compile_on_demand(const std::vector<Demand*>& demands,
                                      const DemandSettings& settings);

/// The one GPU that a lookup is for, from `lists` or else as a build chooses. Throws Fault::usage.
Arch choose_gpu(const Strings& lists, const Environment& environment);

}  // namespace kjit
