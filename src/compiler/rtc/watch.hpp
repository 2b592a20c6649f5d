#pragma once

#include "compiler/rtc/worker.hpp"

// NVRTC writes no dependency file. Its calls of the C library tell more than one would: every file
// that it opens, and every place where it looks in vain, also for __has_include.

namespace kjit::compiler {

/// Address space for NVRTC's precompiled headers. CuTe's alone overflows the default.
constexpr std::size_t kHeaderHeapBytes = std::size_t{2} << 30;

/// Routes the file calls of one library from dlopen through kjit, and gives its heap for
/// precompiled headers a constant address.
void watch_library(void* handle);
/// Fills in the result's reads, leaving out the workspace's own files.
void take_watched(RtcResult& result);

}  // namespace kjit::compiler
