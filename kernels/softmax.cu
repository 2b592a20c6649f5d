// Macros: DTYPE (f16, bf16 or f32) and BLOCK_THREADS.
#include <cfloat>

#include "reduce.cuh"
#include "vector.cuh"

namespace kernels {
namespace {

using Element = DTYPE;
constexpr int kBlock = BLOCK_THREADS;

// Finds the maximum and the sum in one pass, by rescaling the sum whenever the maximum grows.
template <int kWidth>
__global__ void __launch_bounds__(kBlock)
    softmax_kernel(Element* out, const Element* in, int64_t rows, int64_t cols) {
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    float values[kWidth];
    // Finite, since subtracting -inf from a masked logit would give NaN.
    float peak = -FLT_MAX;
    float sum = 0;
    for (int64_t col = threadIdx.x * kWidth; col < cols; col += kBlock * kWidth) {
      load<kWidth>(in + row * cols + col, values);
      const float old_peak = peak;
      for (const float value : values) {
        peak = fmaxf(peak, value);
      }
      sum *= expf(old_peak - peak);
      for (const float value : values) {
        sum += expf(value - peak);
      }
    }
    const float row_peak = block_reduce<kBlock>(peak, Max{});
    const float row_sum = block_reduce<kBlock>(sum * expf(peak - row_peak), Sum{});
    const float scale = row_sum == 0 ? 0 : 1 / row_sum;

    for (int64_t col = threadIdx.x * kWidth; col < cols; col += kBlock * kWidth) {
      load<kWidth>(in + row * cols + col, values);
      for (float& value : values) {
        value = expf(value - row_peak) * scale;
      }
      store<kWidth>(out + row * cols + col, values);
    }
  }
}

}  // namespace

// The softmax of each row. -inf masks an element, and a wholly masked row gives zeros.
// `out` may be `in`.
KERNELS_LAUNCHER softmax(Element* out, const Element* in, int64_t rows, int64_t cols,
                         Stream stream) {
  if (rows < 0 || cols < 0) {
    return kInvalidValue;
  }
  if (rows == 0 || cols == 0) {
    return 0;
  }
  const auto kernel = vectorizable<Element>(cols, out, in) ? softmax_kernel<kVectorWidth<Element>>
                                                           : softmax_kernel<1>;
  kernel<<<grid_for(rows, 1), kBlock, 0, stream>>>(out, in, rows, cols);
  return launch_status();
}

}  // namespace kernels
