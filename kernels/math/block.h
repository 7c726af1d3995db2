// The constants and per-element steps of `block` arithmetic that all back ends share.
// docs/block.md is the definition. Operands are rounded to integers so small that every partial
// sum of their products is a binary32 number, so those sums are exact in any order.
#pragma once

#include <cstdint>

#include "kernels/math/integer.h"
#include "kernels/math/ordered.h"

namespace reprofarm {

inline constexpr int kBlockDepth = 256;  // Consecutive k in one exact sum of a product.
inline constexpr int kBlockKeys = 128;   // Consecutive positions in one exact sum of attention.
inline constexpr int kWeightLanes = 8;   // Interleaved partial sums of a key block's weights.

// No sum of the magnitudes of products may exceed this.
inline constexpr int64_t kExactSumBound = int64_t{1} << 24;
// A block is scaled to at most this 2-norm. Rounding adds less than 12, and 4096^2 is the bound.
inline constexpr float kBlockNorm = 4080;
// A value's elements are scaled to at most the first, and a key block's weights to a sum of the
// second. Rounding adds at most 72 to that sum, and 2^10 * 2^14 is the bound.
inline constexpr float kValueLimit = 1024;
inline constexpr float kWeightSum = 16300;
// Smaller magnitudes than this are scaled as if they were this large, so that no factor overflows.
inline constexpr float kLeastScaled = 0x1p-100F;

inline constexpr float kLog2E = 0x1.715476p0F;
inline constexpr float kIntegerShift = 0x1.8p23F;  // Adding it leaves an integer in the low bits.

// How the elements of a vector become integers. An element is near its integer times `scale`.
struct Rounding {
  float factor = 0;  // It is 0 if the vector is not finite. Its integers are then zeros.
  float scale = FloatFromBits(kCanonicalNanBits);

  // The integer nearest to value * factor.
  REPROFARM_HOST_DEVICE float Nearest(float value) const {
    return Fma(value, factor, kIntegerShift) - kIntegerShift;
  }

  // Nearest, rounded again to the 11 significant bits of FP16, as a GPU's conversion does it.
  REPROFARM_HOST_DEVICE int32_t Round(float value) const {
    const uint32_t bits = BitsOf(factor > 0 ? Nearest(value) : 0.0F);
    return static_cast<int32_t>(FloatFromBits((bits + 0xFFF + ((bits >> 13) & 1)) & ~0x1FFFU));
  }
};

// Bounds a block's 2-norm with a sum of integers, which needs no order and cannot overflow.
class NormBound {
 public:
  // `largest` is the largest MagnitudeBits of the elements that will share one scale.
  REPROFARM_HOST_DEVICE explicit NormBound(uint32_t largest)
      : is_finite_(largest < kInfinityBits),
        exponent_(static_cast<int32_t>(
                      (largest > BitsOf(kLeastScaled) ? largest : BitsOf(kLeastScaled)) >> 23) -
                  127 - kKeptBits) {}

  // One element's term of the sum, which is at most 2^22.
  REPROFARM_HOST_DEVICE uint32_t Square(float value) const {
    const float size = FloatFromBits(is_finite_ ? MagnitudeBits(value) : 0);
    const auto units = static_cast<int32_t>(__builtin_ceilf(size * FloatPowerOfTwo(-exponent_)));
    return static_cast<uint32_t>(units * units);
  }

  // `squares` is the sum of a block's terms. Only tests give another `limit`.
  REPROFARM_HOST_DEVICE Rounding ToRounding(uint32_t squares, float limit = kBlockNorm) const {
    if (!is_finite_) return {};
    const float norm = Sqrt(static_cast<float>(squares > 0 ? squares : 1));
    return {.factor = (limit / norm) * FloatPowerOfTwo(-exponent_),
            .scale = (norm / limit) * FloatPowerOfTwo(exponent_)};
  }

 private:
  static constexpr int kKeptBits = 10;  // The largest element is 2^10 to 2^11 units.

  bool is_finite_;
  int32_t exponent_;  // A unit is 2 to this power.
};

// The rounding of a value of attention, from the largest MagnitudeBits of its elements.
REPROFARM_HOST_DEVICE Rounding ValueRounding(uint32_t largest) {
  if (largest >= kInfinityBits) return {};
  const float size = Larger(kLeastScaled, FloatFromBits(largest));
  return {.factor = kValueLimit / size, .scale = size * (1 / kValueLimit)};
}

// The rounding of a key block's weights, from their sum. That is NaN if a value is not finite.
REPROFARM_HOST_DEVICE Rounding WeightRounding(float sum) {
  if (IsNan(sum)) return {};
  const float size = Larger(kLeastScaled, sum);
  return {.factor = kWeightSum / size, .scale = size * (1 / kWeightSum)};
}

// Scales a finished total. Adding +0 hides the sign of an exact zero, which tensor cores may vary.
REPROFARM_HOST_DEVICE float Rescale(float total, float scale) { return Fma(total, scale, 0.0F); }

// 2^t to a relative error of 7.5e-5, for t up to 0. A t below -100, or a NaN, counts as -100.
REPROFARM_HOST_DEVICE float CubicExp2(float t) {
#ifdef __CUDA_ARCH__
  t = fmaxf(t, -100.0F);
#else
  t = Larger(-100.0F, t);
#endif
  const float shifted = t + kIntegerShift;
  const float r = t - (shifted - kIntegerShift);
  const float power =
      Fma(Fma(Fma(0x1.c3f76p-5F, r, 0x1.f0de1cp-3F), r, 0x1.62f31ap-1F), r, 0x1.fff692p-1F);
  return FloatFromBits(BitsOf(power) + (BitsOf(shifted) << 23));
}

// What a query has from one key block, besides the exact sums of its weights times the values.
struct KeyBlockSummary {
  float top;     // The least integer that no score exceeds. Scores are exponents of 2.
  float weight;  // The sum of 2^(score - top). It is NaN if `top` is not finite.
  float scale;   // Of the exact sums.
};

// A query's softmax over the key blocks so far. Each block's part is scaled by a power of two.
struct BlockSoftmax {
  float top = NegativeInfinity();
  float weight = 0;

  // The softmax before any key block, for a head whose denominator has a sink.
  REPROFARM_HOST_DEVICE static BlockSoftmax OfSink(float sink) {
    const float score = sink * kLog2E;
    const float top = __builtin_ceilf(score);
    return {.top = top, .weight = CubicExp2(score - top)};
  }

  // How a block's exact sum joins a running total.
  struct Step {
    float running_factor;
    float block_factor;

    REPROFARM_HOST_DEVICE float Apply(float total, float sum) const {
      return Fma(sum, block_factor, total * running_factor);
    }
  };

  REPROFARM_HOST_DEVICE Step Add(const KeyBlockSummary& block) {
    const float new_top = Larger(top, block.top);
    const float running_factor = PowerOfTwo(top - new_top);
    const float block_factor = PowerOfTwo(block.top - new_top);
    top = new_top;
    weight = Fma(block.weight, block_factor, weight * running_factor);
    return {.running_factor = running_factor, .block_factor = block.scale * block_factor};
  }

  // The output for a total, given 1 / weight.
  REPROFARM_HOST_DEVICE static float Finish(float total, float inverse_weight) {
    return Canonical(Rescale(total, inverse_weight));
  }

 private:
  // 2^n for an integer n up to 0. It is 0 below the normal range, and for a NaN.
  REPROFARM_HOST_DEVICE static float PowerOfTwo(float n) {
    return n >= -126.0F ? FloatFromBits((BitsOf(n + kIntegerShift) + 127) << 23) : 0.0F;
  }
};

}  // namespace reprofarm
