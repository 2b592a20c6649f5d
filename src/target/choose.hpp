#pragma once

#include <functional>

#include "base/environment.hpp"
#include "target/arch.hpp"

namespace kjit {

/// The architectures to build for: from `lists` (--arch), else KJIT_ARCH, else the variables of
/// PyTorch, FlashInfer and AITER, else the GPUs that `present` finds. Throws rather than guess.
Archs choose_archs(const Strings& lists, const Environment& environment,
                   const std::function<Archs()>& present);

/// Asks the CUDA driver and the amdgpu kernel module, where the machine has them.
Archs present_gpus();

}  // namespace kjit
