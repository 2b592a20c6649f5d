#pragma once

#include "compiler/backend.hpp"
#include "compiler/rtc/worker.hpp"

namespace kjit::compiler {

/// Runs an NVRTC job with a precompiled header of the source's prefix, and makes the header where
/// that is likely to pay. `job` lacks the macros. Those that the prefix never expands are defined
/// after it, so one header serves all their values. The result is that of a plain run, and its
/// reads cover the header's. Nothing where a plain run is needed.
std::optional<RtcResult> run_precompiled(const RtcWorker& worker, const Toolchain& toolchain,
                                         const Strings& macros, RtcJob job, Workspace& workspace);

}  // namespace kjit::compiler
