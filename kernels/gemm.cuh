// A tensor-core GEMM for sm_80 and later: a pipeline of asynchronous copies feeds mma.sync.
#pragma once

#include <type_traits>

#include "portable.cuh"

namespace kernels {
namespace gemm_detail {

constexpr int kWarpSize = 32;
// The warps of a block form a square, and each computes its part of the tile.
constexpr int kWarpsPerSide = 2;
constexpr int kThreads = kWarpsPerSide * kWarpsPerSide * kWarpSize;

// The shape of one mma.sync.
constexpr int kMmaM = 16;
constexpr int kMmaN = 8;
constexpr int kMmaK = 16;

// A chunk is 16 bytes: what a thread copies at once, and a row of an ldmatrix.
constexpr int kChunkElements = 8;
constexpr int kChunksPerRow = 4;
constexpr int kTileK = kChunksPerRow * kChunkElements;

// kRows by kTileK elements of an operand, in shared memory.
template <int kRows>
struct Panel {
  uint4 chunks[kRows][kChunksPerRow];

  // The swizzle puts the eight rows that an ldmatrix reads together into different banks.
  __device__ uint32_t address(int row, int chunk) const {
    return __cvta_generic_to_shared(&chunks[row][chunk ^ (row / 2 % kChunksPerRow)]);
  }

  // Starts copying from (first_row, first_col) of matrix[rows, cols], with zeros past its edges.
  template <typename Element>
  __device__ void fetch(const Element* matrix, int rows, int cols, int first_row, int first_col) {
    static_assert(kRows * kChunksPerRow % kThreads == 0);
#pragma unroll
    for (int pass = 0; pass < kRows * kChunksPerRow / kThreads; ++pass) {
      const int index = pass * kThreads + threadIdx.x;
      const int row = index / kChunksPerRow;
      const int chunk = index % kChunksPerRow;
      const int col = first_col + chunk * kChunkElements;
      const bool inside = first_row + row < rows && col < cols;
      const Element* from = inside ? matrix + int64_t{first_row + row} * cols + col : matrix;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                   :
                   : "r"(address(row, chunk)), "l"(from), "r"(inside ? 16 : 0)
                   : "memory");
    }
  }

  // The warp reads 16 by 16 elements as four 8 by 8 matrices: top left, bottom left, top right
  // and bottom right.
  __device__ void read(int first_row, int first_col, uint32_t (&fragment)[4]) const {
    const int lane = threadIdx.x % kWarpSize;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"(address(first_row + lane % 16, first_col / kChunkElements + lane / 16))
                 : "memory");
  }
};

template <typename Element>
__device__ inline void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  if constexpr (std::is_same_v<Element, f16>) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else {
    static_assert(std::is_same_v<Element, bf16>, "the GEMM takes f16 or bf16");
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
}

// A warp's kRows by kCols part of the result, in registers.
template <typename Element, int kRows, int kCols>
struct Accumulator {
  static_assert(kRows % kMmaM == 0 && kCols % (2 * kMmaN) == 0);
  float sums[kRows / kMmaM][kCols / kMmaN][4] = {};

  template <typename PanelA, typename PanelB>
  __device__ void add(const PanelA& a, int first_row, const PanelB& b, int first_col) {
#pragma unroll
    for (int k = 0; k < kTileK; k += kMmaK) {
      uint32_t a_fragments[kRows / kMmaM][4];
#pragma unroll
      for (int i = 0; i < kRows / kMmaM; ++i) {
        a.read(first_row + i * kMmaM, k, a_fragments[i]);
      }
#pragma unroll
      for (int j = 0; j < kCols / kMmaN; j += 2) {
        uint32_t b_fragment[4];
        b.read(first_col + j * kMmaN, k, b_fragment);
#pragma unroll
        for (int i = 0; i < kRows / kMmaM; ++i) {
          mma<Element>(sums[i][j], a_fragments[i], b_fragment[0], b_fragment[2]);
          mma<Element>(sums[i][j + 1], a_fragments[i], b_fragment[1], b_fragment[3]);
        }
      }
    }
  }

  // Of each mma's result, a lane holds two neighbours in one row and the two eight rows below.
  __device__ void write(Element* c, int m, int n, int first_row, int first_col) const {
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int i = 0; i < kRows / kMmaM; ++i) {
#pragma unroll
      for (int j = 0; j < kCols / kMmaN; ++j) {
#pragma unroll
        for (int item = 0; item < 4; ++item) {
          const int row = first_row + i * kMmaM + lane / 4 + item / 2 * 8;
          const int col = first_col + j * kMmaN + lane % 4 * 2 + item % 2;
          if (row < m && col < n) {
            c[int64_t{row} * n + col] = static_cast<Element>(sums[i][j][item]);
          }
        }
      }
    }
  }
};

}  // namespace gemm_detail

// A linear layer: c[m, n] = a[m, k] * transpose(b[n, k]), summed in float. k must be a multiple of
// 8, and a and b aligned to 16 bytes. Launch ceil(m / kTileM) by ceil(n / kTileN) blocks of 128
// threads.
template <typename Element, int kTileM, int kTileN, int kStages>
__global__ void __launch_bounds__(gemm_detail::kThreads)
    gemm(Element* c, const Element* a, const Element* b, int m, int n, int k) {
  using namespace gemm_detail;
  static_assert(kStages >= 2, "one stage is read while another is filled");
  constexpr int kWarpM = kTileM / kWarpsPerSide;
  constexpr int kWarpN = kTileN / kWarpsPerSide;
  __shared__ Panel<kTileM> a_panels[kStages];
  __shared__ Panel<kTileN> b_panels[kStages];

  const int tile_row = blockIdx.x * kTileM;
  const int tile_col = blockIdx.y * kTileN;
  const int warp = threadIdx.x / kWarpSize;
  const int warp_row = warp / kWarpsPerSide * kWarpM;
  const int warp_col = warp % kWarpsPerSide * kWarpN;
  const int steps = (k + kTileK - 1) / kTileK;

  // Commits a group even past the last step, since the wait below counts groups.
  const auto fetch = [&](int step) {
    if (step < steps) {
      a_panels[step % kStages].fetch(a, m, k, tile_row, step * kTileK);
      b_panels[step % kStages].fetch(b, n, k, tile_col, step * kTileK);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  };
  for (int step = 0; step < kStages - 1; ++step) {
    fetch(step);
  }

  Accumulator<Element, kWarpM, kWarpN> accumulator;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
    // After this, the step's panels are whole and no warp still reads those that are refilled.
    __syncthreads();
    fetch(step + kStages - 1);
    accumulator.add(a_panels[step % kStages], warp_row, b_panels[step % kStages], warp_col);
  }
  accumulator.write(c, m, n, tile_row + warp_row, tile_col + warp_col);
}

}  // namespace kernels
