#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "target/arch.hpp"

// Which code runs on which GPU, by the rules of NVIDIA's programming guide and of LLVM's guide to
// the AMDGPU back end.

namespace kjit::target {

struct Gpu {
  /// sm_90, sm_90a and compute_90 all name the same GPU. An AMD GPU's features are its modes, and
  /// code that needs a mode does not serve a GPU that leaves it unsaid.
  Arch arch;
  /// As cuDriverGetVersion gives it, 12040 for CUDA 12.4. With 0 the driver is not checked.
  int driver = 0;
};

/// Why `code` cannot run on the GPU; empty where it can. `toolkit_version` is of the compiler that
/// made the code.
std::string why_not(const Arch& code, const Gpu& gpu, std::string_view toolkit_version = {});

/// Orders the code that runs on one GPU, the best highest: machine code before PTX, then the
/// nearest compute capability, then `a`, `f` and plain; the processor itself before a generic one,
/// then more features.
int merit(const Arch& code);

/// The best of `codes` that runs on the GPU.
std::optional<Arch> best_for(const Archs& codes, const Gpu& gpu,
                             std::string_view toolkit_version = {});

}  // namespace kjit::target
