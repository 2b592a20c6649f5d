#pragma once

#include "build/builder.hpp"
#include "jit/request.hpp"

namespace kjit::jit {

/// What stays the same for all the questions that a process answers.
struct JitSettings {
  cache::CachePlaces cache;
  compiler::ToolChoices tools;
  build::BuildOptions options;
  Environment environment;
};

/// The options for compiling in this process.
build::BuildOptions on_demand_options(const Environment& environment);

/// The answer of the AOT directories or the cache, or the error that stands in its place. Nothing
/// where a compile is needed and allowed.
std::optional<Answer> look_up(JitRequest& demand, aot::AotPath& directories,
                              const JitSettings& settings);

/// One answer for each demand. Those that can share a pass of the compiler do; all have one mode.
std::vector<Answer> compile_on_demand(const std::vector<JitRequest*>& demands,
                                      const JitSettings& settings);

/// The one GPU that a lookup is for, from `lists` or else as a build chooses. Throws Fault::usage.
Arch choose_gpu(const Strings& lists, const Environment& environment);

}  // namespace kjit::jit
