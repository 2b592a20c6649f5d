// What the kernels need to compile as CUDA and as HIP from one source.
#pragma once

#if defined(__HIP__)
#include <hip/hip_runtime.h>
// These need the runtime's declarations.
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#endif

#include <cstdint>

// A launcher enqueues its work on the given stream and returns the runtime's error code, 0 for
// success. Pointers are to device memory, and tensors are dense and row-major.
#define KERNELS_LAUNCHER extern "C" __attribute__((visibility("default"))) int

namespace kernels {

using f32 = float;
using f16 = __half;

#if defined(__HIP__)
using bf16 = hip_bfloat16;
using Stream = hipStream_t;
constexpr int kInvalidValue = hipErrorInvalidValue;

inline int launch_status() { return hipGetLastError(); }

__device__ inline float shuffle_xor(float value, int mask) { return __shfl_xor(value, mask); }
#else
using bf16 = __nv_bfloat16;
using Stream = cudaStream_t;
constexpr int kInvalidValue = cudaErrorInvalidValue;

inline int launch_status() { return cudaGetLastError(); }

__device__ inline float shuffle_xor(float value, int mask) {
  return __shfl_xor_sync(0xffffffffU, value, mask);
}
#endif

// A wave has 64 lanes on AMD's CDNA GPUs and 32 on the others.
constexpr int kMinWaveSize = 32;
constexpr int kMaxWaveSize = 64;

// The blocks for a grid-stride loop over `items`. The cap fills any GPU and is within the grid
// limits of both vendors.
inline unsigned grid_for(int64_t items, int items_per_block) {
  constexpr int64_t kMaxBlocks = 1 << 16;
  const int64_t blocks = (items + items_per_block - 1) / items_per_block;
  return static_cast<unsigned>(blocks < kMaxBlocks ? blocks : kMaxBlocks);
}

__device__ inline int64_t grid_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

__device__ inline int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }

}  // namespace kernels
