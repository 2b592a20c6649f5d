#pragma once

#include "build/builder.hpp"
#include "jit/request.hpp"

namespace kjit::jit {

/// The settings that all of a process's on-demand requests share.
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
std::optional<Answer> look_up(JitRequest& request, aot::AotPath& directories,
                              const JitSettings& settings);

/// Compiles the requests, which must have one mode, and returns an answer for each. Those that can
/// share a pass of the compiler do.
std::vector<Answer> compile_on_demand(const std::vector<JitRequest*>& requests,
                                      const JitSettings& settings);

/// The one GPU that a lookup is for, from `lists` or else as a build chooses. Throws Fault::usage.
Arch choose_gpu(const Strings& lists, const Environment& environment);

}  // namespace kjit::jit
