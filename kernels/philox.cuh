#pragma once

#include "portable.cuh"

namespace kernels {

struct RandomWords {
  static constexpr int kCount = 4;
  uint32_t words[kCount];
};

// Block `counter` of the Philox4x32-10 stream for `seed`. It is defined in philox.cu, so a caller
// needs device linking.
__device__ RandomWords philox(uint64_t seed, uint64_t counter);

}  // namespace kernels
