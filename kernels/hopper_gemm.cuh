#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cute/tensor.hpp>

namespace kernels {
namespace hopper_detail {

constexpr int kTileM = 128;
constexpr int kTileK = 64;
// A tile's row in shared memory, and the eight rows after which its swizzle repeats.
constexpr int kRowBytes = kTileK * 2;
constexpr int kPeriod = 8 * kRowBytes;

// Eight threads fetch a row. Rows past `last` repeat it, and their results are not stored.
template <int kRows, int kK, typename Element>
__device__ void fetch_tile(char* tile, const Element* matrix, int first, int last, int step) {
  const int piece = threadIdx.x % 8;
  CUTE_UNROLL
  for (int pass = 0; pass < kRows / 32; ++pass) {
    const int row = pass * 32 + threadIdx.x / 8;
    const Element* from = matrix + int64_t{min(first + row, last)} * kK + step * kTileK + piece * 8;
    char* to = tile + cute::Swizzle<3, 4, 3>::apply(row * kRowBytes + piece * 16);
    cute::SM80_CP_ASYNC_CACHEGLOBAL<uint4>::copy(*reinterpret_cast<const uint4*>(from),
                                                 *reinterpret_cast<uint4*>(to));
  }
}

__device__ inline uint64_t describe(const char* operand) {
  cute::GmmaDescriptor descriptor;
  descriptor.bitfield.start_address_ = cute::cast_smem_ptr_to_uint(operand) >> 4;
  descriptor.bitfield.leading_byte_offset_ = 1;
  descriptor.bitfield.stride_byte_offset_ = kPeriod >> 4;
  descriptor.bitfield.layout_type_ = static_cast<uint8_t>(cute::GMMA::LayoutType::B128);
  return descriptor.desc_;
}

template <typename Mma, size_t... kIndex>
__device__ void multiply(uint64_t a, uint64_t b, float* sums, cute::index_sequence<kIndex...>) {
  Mma::fma(a, b, sums[kIndex]...);
}

template <int kCount>
__device__ void fence(float (&sums)[kCount]) {
  CUTE_UNROLL
  for (float& sum : sums) {
    cute::warpgroup_fence_operand(sum);
  }
}

}  // namespace hopper_detail

// d[m, kN] = a[m, kK] * transpose(b[kN, kK]), all row-major, accumulated in float by CuTe's atoms
// for Hopper's warpgroup instructions. Launch ceil(m / 128) by kN / kTileN blocks of 256 threads,
// with kStages * (128 + kTileN) * 128 + 1024 bytes of dynamic shared memory.
template <typename Element, int kN, int kK, int kTileN, int kStages>
__global__ void __launch_bounds__(256)
    hopper_gemm(Element* d, const Element* a, const Element* b, int m) {
  using namespace hopper_detail;
  using TileShape = cute::Shape<cute::Int<kTileM>, cute::Int<kTileN>, cute::Int<kTileK>>;
  using Mma = decltype(cute::GMMA::ss_op_selector<Element, Element, float, TileShape>());
  constexpr int kSteps = kK / kTileK;
  constexpr int kSums = kTileN / 2;
  static_assert(sizeof(Element) == 2 && kStages >= 2);
  static_assert(sizeof(typename Mma::CRegisters) == kSums * sizeof(float));
  static_assert(kN % kTileN == 0, "n must be a multiple of the tile");
  static_assert(kK % kTileK == 0, "k must be a multiple of 64");

  extern __shared__ char shared[];
  char* const stages = shared + (-cute::cast_smem_ptr_to_uint(shared) & (kPeriod - 1));
  const auto tile_a = [&](int step) {
    return stages + step % kStages * (kTileM + kTileN) * kRowBytes;
  };
  const auto tile_b = [&](int step) { return tile_a(step) + kTileM * kRowBytes; };
  const int first_row = blockIdx.x * kTileM;
  const int first_column = blockIdx.y * kTileN;
  const auto start_step = [&](int step) {
    if (step < kSteps) {
      fetch_tile<kTileM, kK>(tile_a(step), a, first_row, m - 1, step);
      fetch_tile<kTileN, kK>(tile_b(step), b, first_column, kN - 1, step);
    }
    cute::cp_async_fence();
  };

  // Each of the two warpgroups has 64 rows.
  const int own_rows = threadIdx.x / 128 * 64;
  float sums[kSums] = {};
  for (int step = 0; step < kStages - 1; ++step) {
    start_step(step);
  }
  CUTE_NO_UNROLL
  for (int step = 0; step < kSteps; ++step) {
    cute::cp_async_wait<kStages - 2>();
    // wgmma reads shared memory through the asynchronous proxy.
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    // This overwrites the stage of the step before, which every thread has finished with.
    start_step(step + kStages - 1);
    fence(sums);
    cute::warpgroup_arrive();
    CUTE_UNROLL
    for (int byte = 0; byte < kRowBytes; byte += 32) {
      multiply<Mma>(describe(tile_a(step) + own_rows * kRowBytes + byte),
                    describe(tile_b(step) + byte), sums, cute::make_index_sequence<kSums>{});
    }
    cute::warpgroup_commit_batch();
    cute::warpgroup_wait<0>();
    fence(sums);
  }

  // A warp has 16 rows, and of each 8 columns a thread has two, in two rows that are 8 apart.
  const int lane = threadIdx.x % 32;
  const int top = first_row + threadIdx.x / 32 * 16 + lane / 4;
  CUTE_UNROLL
  for (int i = 0; i < kSums; ++i) {
    if (const int row = top + i / 2 % 2 * 8; row < m) {
      const int column = first_column + i / 4 * 8 + lane % 4 * 2 + i % 2;
      d[int64_t{row} * kN + column] = static_cast<Element>(sums[i]);
    }
  }
}

}  // namespace kernels
