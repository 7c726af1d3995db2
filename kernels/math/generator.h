// Generated inputs. An element depends on its index alone, so every device makes the same tensor.
#pragma once

#include <cstdint>

#include "kernels/dtype.h"
#include "kernels/math/scalar.h"

namespace reprofarm {

// docs/numerics.md defines these.
enum class Pattern {
  kPlain,      // Magnitudes in [2^(exponent - 4), 2^exponent).
  kWide,       // 64 binades, or 16 in FP16.
  kSubnormal,  // Subnormals and the least normal binade. Not for FP16.
  kTwins,      // Neighbours differ in their last bits alone.
  kOpposites,  // Neighbours differ in their signs alone.
  kDense,      // Seven of eight significand bits are set.
};

// Gives values of either sign with every significand bit random. For FP16, `exponent` must be in
// [-10, 16], or for kWide in [-4, 10].
struct Generator {
  uint64_t key;
  int exponent;
  Pattern pattern;

  // The tensors of one seed differ in `stream`.
  static Generator For(uint64_t seed, uint64_t stream, int exponent,
                       Pattern pattern = Pattern::kPlain) {
    return {.key = Mix(Mix(seed) + stream), .exponent = exponent, .pattern = pattern};
  }

  // The stored bits of the element with this row-major index.
  REPROFARM_HOST_DEVICE uint32_t Bits(DType dtype, uint64_t index) const {
    using enum Pattern;
    const uint64_t odd = pattern == kTwins || pattern == kOpposites ? index & 1 : 0;
    const uint64_t random = Mix(key + ((index - odd) * 0x9E3779B97F4A7C15));
    const auto sign = static_cast<uint32_t>((random >> 63) ^ (pattern == kOpposites ? odd : 0));
    const BitFields fields = FieldsOf(dtype);
    const int bias = ((1 << fields.exponent) / 2) - 1;
    const int binades = bias < 64 ? bias + 1 : 64;
    int power = exponent - 1 - static_cast<int>((random >> 61) & 3);
    if (pattern == kWide) {
      power = exponent + (binades / 2) - 3 - static_cast<int>((random >> 32) & (binades - 1));
    }
    if (pattern == kSubnormal) power = static_cast<int>((random >> 61) & 1) - 127;
    const uint64_t set = pattern == kDense ? (random >> 23) | (random >> 38) : 0;
    const uint64_t flipped = pattern == kTwins ? odd * ((random >> 23) & 0xFF) : 0;
    const auto fraction = static_cast<uint32_t>(((random | set) ^ flipped) & 0x7FFFFF);
    return (((sign << fields.exponent) | static_cast<uint32_t>(power + bias)) << fields.fraction) |
           (fraction >> (23 - fields.fraction));
  }
};

}  // namespace reprofarm
