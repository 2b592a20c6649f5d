#pragma once

#include <functional>

#include "target/arch.hpp"
#include "util/environment.hpp"

namespace kjit::target {

/// The architectures to build for: from `lists` (--arch), else KJIT_ARCH, else the variables of
/// PyTorch, FlashInfer and AITER, else the GPUs that `present` finds. Throws rather than guess.
Archs choose_archs(const Strings& lists, const Environment& environment,
                   const std::function<Archs()>& present);

/// Asks the CUDA driver and the amdgpu kernel module, where the machine has them.
Archs present_gpus();

/// Only those of the --arch `lists`: no variable narrows what is shipped.
Archs given_archs(const Strings& lists);

}  // namespace kjit::target
