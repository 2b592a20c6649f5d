#pragma once

#include "reduce.cuh"
#include "vector.cuh"

namespace kernels {

// LayerNorm of rows of kCols elements. With the length known, a row is read once and stays in
// registers. Launch one block of kBlock threads for each row, with pointers aligned to 16 bytes.
template <typename Element, int kCols, int kBlock>
__global__ void __launch_bounds__(kBlock)
    layernorm(Element* out, const Element* in, const Element* weight, const Element* bias,
              float epsilon) {
  constexpr int kWidth = kVectorWidth<Element>;
  constexpr int kPasses = (kCols + kBlock * kWidth - 1) / (kBlock * kWidth);
  static_assert(kCols % kWidth == 0, "a row must be whole vectors");
  const int64_t row_start = int64_t{blockIdx.x} * kCols;

  float row[kPasses][kWidth];
  const auto for_each_vector = [&](auto visit) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int col = (pass * kBlock + threadIdx.x) * kWidth;
      if (col < kCols) {
        visit(col, row[pass]);
      }
    }
  };

  float sum = 0;
  for_each_vector([&](int col, float* values) {
    load<kWidth>(in + row_start + col, values);
    for (int i = 0; i < kWidth; ++i) {
      sum += values[i];
    }
  });
  const float mean = block_reduce<kBlock>(sum, Sum{}) / kCols;

  float squares = 0;
  for_each_vector([&](int /*col*/, float* values) {
    for (int i = 0; i < kWidth; ++i) {
      values[i] -= mean;
      squares += values[i] * values[i];
    }
  });
  const float scale = rsqrtf(block_reduce<kBlock>(squares, Sum{}) / kCols + epsilon);

  for_each_vector([&](int col, float* values) {
    float weights[kWidth];
    float biases[kWidth];
    load<kWidth>(weight + col, weights);
    load<kWidth>(bias + col, biases);
    for (int i = 0; i < kWidth; ++i) {
      values[i] = values[i] * scale * weights[i] + biases[i];
    }
    store<kWidth>(out + row_start + col, values);
  });
}

}  // namespace kernels
