#pragma once

#include <cstdint>
#include <vector>

#include "binary/kernels.hpp"

namespace kjit::binary {

/// What CUDA keeps of each block's shared memory, from sm_80 on. From sm_90 on, cubins count it.
constexpr std::uint64_t kReservedShared = 1024;

/// What a cubin or hsaco says of the resources that one kernel uses.
struct ResourceUsage {
  Kernel kernel;
  /// The stack of one thread, including the functions that the kernel calls.
  std::uint64_t stack_bytes = 0;
  /// Recursion or indirect calls may take more stack than `stack_bytes`.
  bool dynamic_stack = false;
  std::uint64_t code_bytes = 0;
  /// The largest block that the launch bounds allow; 0 where there are none.
  std::uint32_t most_threads = 0;
  std::uint32_t warp_size = 32;

  // NVIDIA
  std::uint64_t spill_load_bytes = 0;
  /// False where the spills are an estimate from above.
  bool spills_exact = true;
  /// What cuobjdump counts on top of the kernel's own shared memory.
  std::uint64_t reserved_shared_bytes = 0;
  std::uint32_t barriers = 0;

  // AMD
  std::uint64_t agprs = 0;
  std::uint64_t sgprs = 0;
  std::uint64_t vgpr_spills = 0;
  std::uint64_t sgpr_spills = 0;
  /// A workgroup may use both compute units of an RDNA workgroup processor.
  bool spans_two_units = false;
};

/// The resource usage of each kernel in a cubin or hsaco, sorted by symbol.
std::vector<ResourceUsage> read_usage(const ElfFile& file);

}  // namespace kjit::binary
