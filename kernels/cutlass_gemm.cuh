// CUTLASS's multistage tensor-core GEMM, for sm_80 and later, behind a signature of plain values
// so that a cubin can be launched without CUTLASS's host code.
#pragma once

#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/epilogue/thread/linear_combination_relu.h>
#include <cutlass/gemm/device/gemm.h>

namespace kernels {
namespace cutlass_detail {

constexpr int kThreads = 128;
constexpr int kTileK = 32;
constexpr int kStages = 3;
constexpr int kAlignment = 8;

template <typename Element, bool kRelu>
using Epilogue = std::conditional_t<
    kRelu, cutlass::epilogue::thread::LinearCombinationRelu<Element, kAlignment, float, float>,
    cutlass::epilogue::thread::LinearCombination<Element, kAlignment, float, float>>;

template <typename Element, typename LayoutB, int kTileM, int kTileN, bool kRelu>
using Kernel = typename cutlass::gemm::device::Gemm<
    Element, cutlass::layout::RowMajor, Element, LayoutB, Element, cutlass::layout::RowMajor, float,
    cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
    cutlass::gemm::GemmShape<kTileM, kTileN, kTileK>,
    cutlass::gemm::GemmShape<kTileM / 2, kTileN / 2, kTileK>, cutlass::gemm::GemmShape<16, 8, 16>,
    Epilogue<Element, kRelu>, cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>,
    kStages>::GemmKernel;

}  // namespace cutlass_detail

// c[m, n] = alpha * a[m, k] * b[k, n] + beta * c, then ReLU if kRelu. a and c are row-major. n and
// k must be multiples of 8, and the pointers aligned to 16 bytes. Launch ceil(m / kTileM) by
// ceil(n / kTileN) blocks of 128 threads.
template <typename Element, typename LayoutB, int kTileM, int kTileN, bool kRelu>
__global__ void __launch_bounds__(cutlass_detail::kThreads)
    cutlass_gemm(Element* c, Element* a, Element* b, int m, int n, int k, float alpha, float beta) {
  using Kernel = cutlass_detail::Kernel<Element, LayoutB, kTileM, kTileN, kRelu>;
  using Storage = typename Kernel::SharedStorage;
  using cutlass::layout::RowMajor;
  static_assert(Kernel::kThreadCount == cutlass_detail::kThreads);
  __shared__ __align__(128) char storage[sizeof(Storage)];

  const cutlass::gemm::GemmCoord tiles(gridDim.x, gridDim.y, 1);
  const typename Kernel::Params params({m, n, k}, tiles, {a, RowMajor(k)},
                                       {b, LayoutB::packed({k, n})}, {c, RowMajor(n)},
                                       {c, RowMajor(n)}, {alpha, beta});
  Kernel()(params, *reinterpret_cast<Storage*>(storage));
}

}  // namespace kernels
