// Macros: DTYPE (f16, bf16 or f32).
#include "philox.cuh"

namespace kernels {
namespace {

using Element = DTYPE;
constexpr int kBlock = 256;
constexpr int kWords = RandomWords::kCount;

__global__ void __launch_bounds__(kBlock)
    dropout_kernel(Element* out, const Element* in, int64_t count, uint32_t threshold, float scale,
                   uint64_t seed) {
  for (int64_t at = grid_thread() * kWords; at < count; at += grid_threads() * kWords) {
    const RandomWords random = philox(seed, at / kWords);
    for (int i = 0; i < kWords && at + i < count; ++i) {
      const bool kept = random.words[i] >= threshold;
      out[at + i] = static_cast<Element>(kept ? static_cast<float>(in[at + i]) * scale : 0.0F);
    }
  }
}

}  // namespace

// Zeroes each element with probability `rate`, in [0, 1), and divides the others by 1 - rate.
// The mask depends only on the seed and the element's index. `out` may be `in`.
KERNELS_LAUNCHER dropout(Element* out, const Element* in, int64_t count, float rate, uint64_t seed,
                         Stream stream) {
  if (count < 0 || !(rate >= 0 && rate < 1)) {
    return kInvalidValue;
  }
  if (count == 0) {
    return 0;
  }
  const auto threshold = static_cast<uint32_t>(rate * 0x1p32);
  const unsigned grid = grid_for(count, kBlock * kWords);
  dropout_kernel<<<grid, kBlock, 0, stream>>>(out, in, count, threshold, 1 / (1 - rate), seed);
  return launch_status();
}

}  // namespace kernels
