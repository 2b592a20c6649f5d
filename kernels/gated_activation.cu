// Macros: DTYPE (f16, bf16 or f32) and ACTIVATION (silu or gelu).
#include "vector.cuh"

namespace kernels {

__device__ inline float silu(float x) { return x / (1 + expf(-x)); }

__device__ inline float gelu(float x) {
  constexpr float kSqrtHalf = 0.70710678F;
  return 0.5F * x * (1 + erff(x * kSqrtHalf));
}

namespace {

using Element = DTYPE;
constexpr int kBlock = 256;

template <int kWidth>
__global__ void __launch_bounds__(kBlock)
    gated_activation_kernel(Element* out, const Element* in, int64_t rows, int64_t cols) {
  for (int64_t at = grid_thread() * kWidth; at < rows * cols; at += grid_threads() * kWidth) {
    const Element* gate = in + at / cols * 2 * cols + at % cols;
    float gates[kWidth];
    float values[kWidth];
    load<kWidth>(gate, gates);
    load<kWidth>(gate + cols, values);
    for (int i = 0; i < kWidth; ++i) {
      values[i] *= ACTIVATION(gates[i]);
    }
    store<kWidth>(out + at, values);
  }
}

}  // namespace

// SwiGLU or GeGLU: out[r, c] = ACTIVATION(in[r, c]) * in[r, cols + c], for in[rows, 2 * cols].
KERNELS_LAUNCHER gated_activation(Element* out, const Element* in, int64_t rows, int64_t cols,
                                  Stream stream) {
  if (rows < 0 || cols < 0) {
    return kInvalidValue;
  }
  if (rows == 0 || cols == 0) {
    return 0;
  }
  constexpr int kWidth = kVectorWidth<Element>;
  const bool wide = vectorizable<Element>(cols, out, in);
  const auto kernel = wide ? gated_activation_kernel<kWidth> : gated_activation_kernel<1>;
  const unsigned grid = grid_for(rows * cols, wide ? kBlock * kWidth : kBlock);
  kernel<<<grid, kBlock, 0, stream>>>(out, in, rows, cols);
  return launch_status();
}

}  // namespace kernels
