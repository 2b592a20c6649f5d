#pragma once

#include <cstdint>

namespace kjit::compiler {

enum class Language : std::uint8_t { gpu, cxx, c, ptx, triton };

enum class Output : std::uint8_t { library, device };

/// What compiles: nvcc or a HIP compiler, NVRTC or hipRTC, or Triton.
enum class Engine : std::uint8_t { driver, rtc, triton };

}  // namespace kjit::compiler
