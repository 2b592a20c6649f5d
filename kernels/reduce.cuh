#pragma once

#include "portable.cuh"

namespace kernels {

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Combines one value from each of the block's kBlock threads, all of which must call it, and gives
// each the result. The order is fixed, so results repeat from run to run.
template <int kBlock, typename Combine>
__device__ inline float block_reduce(float value, Combine combine) {
  static_assert(kBlock % kMaxWaveSize == 0, "a block must be whole waves on every GPU");
  __shared__ float partials[kBlock / kMinWaveSize];

  for (int mask = warpSize / 2; mask > 0; mask /= 2) {
    value = combine(value, shuffle_xor(value, mask));
  }
  if (threadIdx.x % warpSize == 0) {
    partials[threadIdx.x / warpSize] = value;
  }
  __syncthreads();

  value = partials[0];
  for (int wave = 1; wave < kBlock / warpSize; ++wave) {
    value = combine(value, partials[wave]);
  }
  // The next call overwrites the partials.
  __syncthreads();
  return value;
}

}  // namespace kernels
