// Generated inputs. An element depends on its index alone, so every device makes the same tensor.
#pragma once

#include <cstdint>

#include "kernels/math/scalar.h"
#include "kernels/tensor.h"

namespace reprofarm {

// Gives values of either sign with every significand bit random, and magnitudes in
// [2^(exponent - 4), 2^exponent). For FP16, `exponent` must be in [-10, 16].
struct Generator {
  uint64_t key;
  int exponent;

  // The tensors of one seed differ in `stream`.
  static Generator For(uint64_t seed, uint64_t stream, int exponent) {
    return {.key = Mix(Mix(seed) + stream), .exponent = exponent};
  }

  // The stored bits of the element with this row-major index.
  REPROFARM_HOST_DEVICE uint32_t Bits(DType dtype, uint64_t index) const {
    const uint64_t random = Mix(key + (index * 0x9E3779B97F4A7C15));
    const auto sign = static_cast<uint32_t>(random >> 63);
    const int power = exponent - 1 - static_cast<int>((random >> 61) & 3);
    const auto fraction = static_cast<uint32_t>(random & 0x7FFFFF);
    if (dtype == DType::kF16) {
      return (sign << 15) | (static_cast<uint32_t>(power + 15) << 10) | (fraction >> 13);
    }
    const uint32_t wide = (sign << 31) | (static_cast<uint32_t>(power + 127) << 23) | fraction;
    return dtype == DType::kBf16 ? wide >> 16 : wide;
  }
};

}  // namespace reprofarm
