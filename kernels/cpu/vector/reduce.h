// Tree reductions of a power-of-two number of values. Each level of the tree is vectorised.
#pragma once

#include <array>

#include "kernels/cpu/vector/layer.h"
#include "kernels/math/scalar.h"

namespace reprofarm::simd {

// Equals PairwiseSum, and leaves the values as they are.
template <typename V, int kCount>
REPROFARM_SIMD inline float SumNeighbours(const float* values) {
  if constexpr (kCount == 1) {
    return values[0];
  } else {
    std::array<float, kCount / 2> sums;
#pragma GCC unroll 1
    for (int i = 0; i < kCount / 2; ++i) sums[i] = values[2 * i] + values[(2 * i) + 1];
    return SumNeighbours<V, kCount / 2>(sums.data());
  }
}

// No value may be a NaN. If the largest values are +0 and -0, either may be returned.
template <typename V, int kCount>
REPROFARM_SIMD inline float Largest(const float* values) {
  if constexpr (kCount == 1) {
    return values[0];
  } else {
    std::array<float, kCount / 2> larger;
#pragma GCC unroll 1
    for (int i = 0; i < kCount / 2; ++i) larger[i] = Larger(values[i], values[(kCount / 2) + i]);
    return Largest<V, kCount / 2>(larger.data());
  }
}

}  // namespace reprofarm::simd
