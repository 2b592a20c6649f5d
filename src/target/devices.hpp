#pragma once

#include <string>
#include <vector>

#include "target/arch.hpp"

namespace kjit::target {

struct InstalledGpu {
  Arch arch;
  /// Such as "NVIDIA H100"; empty where the driver does not say.
  std::string name;
};

struct Devices {
  std::vector<InstalledGpu> found;
  /// The name of the error with which an installed CUDA driver would not start.
  std::string cuda_failure;
};

/// Asks the CUDA driver and the amdgpu kernel module, where the machine has them.
Devices find_devices();

}  // namespace kjit::target
