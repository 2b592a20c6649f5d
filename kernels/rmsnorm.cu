// Macros: DTYPE (f16, bf16 or f32) and BLOCK_THREADS.
#include "reduce.cuh"
#include "vector.cuh"

namespace kernels {
namespace {

using Element = DTYPE;
constexpr int kBlock = BLOCK_THREADS;

template <int kWidth>
__global__ void __launch_bounds__(kBlock)
    rmsnorm_kernel(Element* out, const Element* in, const Element* weight, int64_t rows,
                   int64_t cols, float epsilon) {
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    float values[kWidth];
    float squares = 0;
    for (int64_t col = threadIdx.x * kWidth; col < cols; col += kBlock * kWidth) {
      load<kWidth>(in + row * cols + col, values);
      for (const float value : values) {
        squares += value * value;
      }
    }
    const float scale = rsqrtf(block_reduce<kBlock>(squares, Sum{}) / cols + epsilon);

    for (int64_t col = threadIdx.x * kWidth; col < cols; col += kBlock * kWidth) {
      float weights[kWidth];
      load<kWidth>(in + row * cols + col, values);
      load<kWidth>(weight + col, weights);
      for (int i = 0; i < kWidth; ++i) {
        values[i] *= scale * weights[i];
      }
      store<kWidth>(out + row * cols + col, values);
    }
  }
}

}  // namespace

// out[r, c] = in[r, c] * weight[c] / sqrt(mean(in[r, :]^2) + epsilon). `out` may be `in`.
KERNELS_LAUNCHER rmsnorm(Element* out, const Element* in, const Element* weight, int64_t rows,
                         int64_t cols, float epsilon, Stream stream) {
  if (rows < 0 || cols < 0) {
    return kInvalidValue;
  }
  if (rows == 0 || cols == 0) {
    return 0;
  }
  const auto kernel = vectorizable<Element>(cols, out, in, weight)
                          ? rmsnorm_kernel<kVectorWidth<Element>>
                          : rmsnorm_kernel<1>;
  kernel<<<grid_for(rows, 1), kBlock, 0, stream>>>(out, in, weight, rows, cols, epsilon);
  return launch_status();
}

}  // namespace kernels
