#include "philox.cuh"

namespace kernels {

__device__ RandomWords philox(uint64_t seed, uint64_t counter) {
  constexpr int kRounds = 10;
  constexpr uint64_t kMultipliers[] = {0xD2511F53, 0xCD9E8D57};
  constexpr uint32_t kKeySteps[] = {0x9E3779B9, 0xBB67AE85};
  const auto low = [](uint64_t value) { return static_cast<uint32_t>(value); };
  const auto high = [](uint64_t value) { return static_cast<uint32_t>(value >> 32); };

  uint32_t key[] = {low(seed), high(seed)};
  RandomWords state = {{low(counter), high(counter), 0, 0}};
  for (int round = 0; round < kRounds; ++round) {
    const uint64_t first = kMultipliers[0] * state.words[0];
    const uint64_t second = kMultipliers[1] * state.words[2];
    state = {{high(second) ^ state.words[1] ^ key[0], low(second),
              high(first) ^ state.words[3] ^ key[1], low(first)}};
    key[0] += kKeySteps[0];
    key[1] += kKeySteps[1];
  }
  return state;
}

}  // namespace kernels
