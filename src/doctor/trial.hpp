#pragma once

#include "doctor/doctor.hpp"

// The checks and the trial compile of one toolchain.

namespace kjit::doctor {

/// Builds a tiny kernel as `kjit build` would, with `directory` for its files and its cache. On
/// failure, throws an Error that holds the compiler's output.
void compile_trial(const compiler::Location& location, const Arch& arch,
                   const compiler::ToolChoices& tools, const Environment& environment,
                   const std::string& directory);

/// Describes the host compiler, and finds parts of a CUDA toolkit that do not belong together.
Findings check_cuda_toolkit(const Toolchain& cuda, const Environment& environment,
                            ToolchainInfo& info);
/// What to do about a failed trial, where its log shows the cause.
std::string trial_remedy(std::string_view log);

}  // namespace kjit::doctor
