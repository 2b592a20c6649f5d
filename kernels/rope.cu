// Macros: DTYPE (f16, bf16 or f32) and PAIRING (a member of Pairing).
#include "vector.cuh"

namespace kernels {
namespace {

// Which elements of a head rotate together: i and i + rotary_dim / 2 as in GPT-NeoX and Llama, or
// 2i and 2i + 1 as in GPT-J.
enum class Pairing { halves, interleaved };

using Element = DTYPE;
constexpr Pairing kPairing = Pairing::PAIRING;
constexpr bool kHalves = kPairing == Pairing::halves;
constexpr int kBlock = 256;

// A thread rotates kWidth pairs, which lie in two vectors under either pairing.
template <int kWidth>
__global__ void __launch_bounds__(kBlock)
    rope_kernel(Element* x, const int32_t* positions, const float* cos_sin, int64_t tokens,
                int64_t heads, int64_t head_dim, int64_t pairs) {
  const int64_t total = tokens * heads * pairs;
  for (int64_t at = grid_thread() * kWidth; at < total; at += grid_threads() * kWidth) {
    const int64_t head = at / pairs;
    const int64_t pair = at % pairs;
    const float* angles = cos_sin + positions[head / heads] * 2 * pairs + pair;
    Element* low = x + head * head_dim + (kHalves ? pair : 2 * pair);
    Element* high = low + (kHalves ? pairs : kWidth);

    float values[2 * kWidth];
    load<kWidth>(low, values);
    load<kWidth>(high, values + kWidth);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      float& real = values[kHalves ? i : 2 * i];
      float& imaginary = values[kHalves ? kWidth + i : 2 * i + 1];
      const float cosine = angles[i];
      const float sine = angles[pairs + i];
      const float rotated = real * cosine - imaginary * sine;
      imaginary = real * sine + imaginary * cosine;
      real = rotated;
    }
    store<kWidth>(low, values);
    store<kWidth>(high, values + kWidth);
  }
}

}  // namespace

// Rotary position embedding, in place, of the first `rotary_dim` elements of each head of
// x[tokens, heads, head_dim]. Row positions[token] of `cos_sin` holds the token's rotary_dim / 2
// cosines and then its sines, so the table decides the base and any frequency scaling.
KERNELS_LAUNCHER rope(Element* x, const int32_t* positions, const float* cos_sin, int64_t tokens,
                      int64_t heads, int64_t head_dim, int64_t rotary_dim, Stream stream) {
  if (tokens < 0 || heads < 0 || rotary_dim < 0 || rotary_dim > head_dim || rotary_dim % 2 != 0) {
    return kInvalidValue;
  }
  const int64_t pairs = rotary_dim / 2;
  const int64_t total = tokens * heads * pairs;
  if (total == 0) {
    return 0;
  }
  constexpr int kWidth = kVectorWidth<Element>;
  const bool wide = vectorizable<Element>(head_dim, x) && pairs % kWidth == 0;
  const auto kernel = wide ? rope_kernel<kWidth> : rope_kernel<1>;
  const unsigned grid = grid_for(total, wide ? kBlock * kWidth : kBlock);
  kernel<<<grid, kBlock, 0, stream>>>(x, positions, cos_sin, tokens, heads, head_dim, pairs);
  return launch_status();
}

}  // namespace kernels
