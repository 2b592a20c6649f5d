// Wide loads and stores. Arithmetic is always in float, whatever the type in memory.
#pragma once

#include "portable.cuh"

namespace kernels {

constexpr int kVectorBytes = 16;

template <typename Element>
constexpr int kVectorWidth = kVectorBytes / sizeof(Element);

template <typename Element, int kWidth>
struct alignas(sizeof(Element) * kWidth) Vector {
  Element items[kWidth];
};

// Whether runs of `length` elements, laid end to end from each pointer, are whole aligned vectors.
template <typename Element, typename... Pointers>
bool vectorizable(int64_t length, Pointers... pointers) {
  return length % kVectorWidth<Element> == 0 &&
         ((reinterpret_cast<uintptr_t>(pointers) % kVectorBytes == 0) && ...);
}

template <int kWidth, typename Element>
__device__ inline void load(const Element* from, float* values) {
  const auto vector = *reinterpret_cast<const Vector<Element, kWidth>*>(from);
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    values[i] = static_cast<float>(vector.items[i]);
  }
}

template <int kWidth, typename Element>
__device__ inline void store(Element* to, const float* values) {
  Vector<Element, kWidth> vector;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    vector.items[i] = static_cast<Element>(values[i]);
  }
  *reinterpret_cast<Vector<Element, kWidth>*>(to) = vector;
}

}  // namespace kernels
