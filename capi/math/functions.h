// The functions of ReprofarmMap, for every input. They are built from correctly rounded operations
// alone. docs/pytorch-arithmetic.md defines them, and a change to any bit needs a new version.
#pragma once

#include "capi/reprofarm.h"
#include "kernels/math/ordered.h"

namespace reprofarm::capi {

REPROFARM_HOST_DEVICE float Infinity() { return FloatFromBits(kInfinityBits); }
REPROFARM_HOST_DEVICE float NotANumber() { return FloatFromBits(kCanonicalNanBits); }
REPROFARM_HOST_DEVICE float Magnitude(float x) { return FloatFromBits(BitsOf(x) & ~kSignBit); }
REPROFARM_HOST_DEVICE float FlipIfNegative(float value, float sign) {
  return FloatFromBits(BitsOf(value) ^ (BitsOf(sign) & kSignBit));
}

REPROFARM_HOST_DEVICE double LogOfAny(double x) {
  if (x == 0) return -Infinity();
  if (x > 0) return x == Infinity() ? x : elementary_internal::LogWide(x);
  return NotANumber();
}

// Beyond these limits, FP32 has only zero and infinity.
REPROFARM_HOST_DEVICE double ExpOfAny(double x) {
  if (x > 100) return Infinity();
  if (x >= -110) return elementary_internal::ExpWide(x);
  return x < 0 ? 0.0 : x;
}

// Below this, 1 + x loses too many of the digits of x, and two terms of a series are enough.
inline constexpr float kNearZero = 0x1p-16F;

REPROFARM_HOST_DEVICE float Log1p(float x) {
  const double wide = x;
  return static_cast<float>(Magnitude(x) < kNearZero ? wide * (1 - (wide / 2))
                                                     : LogOfAny(1 + wide));
}

REPROFARM_HOST_DEVICE float Expm1(float x) {
  const double wide = x;
  return static_cast<float>(Magnitude(x) < kNearZero ? wide * (1 + (wide / 2))
                                                     : ExpOfAny(wide) - 1);
}

// It treats zeros, infinities and negative bases as C's pow does.
REPROFARM_HOST_DEVICE float Power(float base, float exponent) {
  if (exponent == 0 || base == 1 || (base == -1 && Magnitude(exponent) == Infinity())) return 1;
  const bool is_whole = __builtin_truncf(exponent) == exponent;
  if (base < 0 && IsFinite(base) && !is_whole) return NotANumber();
  const auto size = static_cast<float>(ExpOfAny(exponent * LogOfAny(Magnitude(base))));
  const bool is_odd = is_whole && __builtin_truncf(exponent / 2) != exponent / 2;
  return is_odd ? FlipIfNegative(size, base) : size;
}

// From 2^31 on, neighbouring angles are 40 turns apart, and the result is NaN.
REPROFARM_HOST_DEVICE Rotation RotationBy(float angle) {
  if (!IsFinite(angle) || Magnitude(angle) >= 0x1p31F) return {NotANumber(), NotANumber()};
  const Rotation rotation = CosSin(Magnitude(angle));
  return {rotation.cos, FlipIfNegative(rotation.sin, angle)};
}

// 1 - erf(z) for z >= 0. The polynomial is a least-squares fit to erfc(z) e^(z^2) / t.
REPROFARM_HOST_DEVICE float Erfc(float z) {
  const float t = 2.0F / (2.0F + z);
  const float u = t - 0.5F;
  float series = 0x1.a7bdbp-7F;
  series = Fma(series, u, -0x1.175c0ap-4F);
  series = Fma(series, u, 0x1.7a7b92p-5F);
  series = Fma(series, u, 0x1.8f606cp-4F);
  series = Fma(series, u, -0x1.a59c4ap-4F);
  series = Fma(series, u, -0x1.605332p-3F);
  series = Fma(series, u, 0x1.2a7adep-3F);
  series = Fma(series, u, 0x1.1e2dd2p-1F);
  series = Fma(series, u, 0x1.5fd39p-1F);
  series = Fma(series, u, 0x1.058672p-1F);
  return (series * t) * Exp(-(z * z));
}

// Near zero it takes the Taylor series, as 1 - erfc would cancel.
REPROFARM_HOST_DEVICE float Erf(float x) {
  constexpr float kSlope = 0x1.20dd76p0F;  // 2 / sqrt(pi)
  const float size = Magnitude(x);
  const float square = size * size;
  float series = 1.0F / 9360.0F;
  series = Fma(series, square, -1.0F / 1320.0F);
  series = Fma(series, square, 1.0F / 216.0F);
  series = Fma(series, square, -1.0F / 42.0F);
  series = Fma(series, square, 1.0F / 10.0F);
  series = Fma(series, square, -1.0F / 3.0F);
  const float near_zero = Fma(series * square, size, size) * kSlope;
  return FlipIfNegative(size < 0.5F ? near_zero : 1.0F - Erfc(size), x);
}

REPROFARM_HOST_DEVICE float Gelu(float x) {
  constexpr float kRootOfHalf = 0x1.6a09e6p-1F;
  const float tail = 0.5F * Erfc(Magnitude(x) * kRootOfHalf);
  return x * (x < 0 ? tail : 1.0F - tail);
}

// kReprofarmPow alone uses `second`.
REPROFARM_HOST_DEVICE float Evaluate(ReprofarmFunction function, float x, float second) {
  switch (function) {
    case kReprofarmExp:
      return Exp(x);
    case kReprofarmExpm1:
      return Expm1(x);
    case kReprofarmLog:
      return static_cast<float>(LogOfAny(x));
    case kReprofarmLog1p:
      return Log1p(x);
    case kReprofarmLog2:
      return static_cast<float>(LogOfAny(x) / elementary_internal::kLn2);
    case kReprofarmSqrt:
      return Sqrt(x);
    case kReprofarmRsqrt:
      return 1.0F / Sqrt(x);
    case kReprofarmSin:
      return RotationBy(x).sin;
    case kReprofarmCos:
      return RotationBy(x).cos;
    case kReprofarmTanh:
      return Tanh(x);
    case kReprofarmErf:
      return Erf(x);
    case kReprofarmSigmoid:
      return Sigmoid(x);
    case kReprofarmSilu:
      return Activate(Activation::kSilu, x);
    case kReprofarmGelu:
      return Gelu(x);
    case kReprofarmGeluTanh:
      return Activate(Activation::kGelu, x);
    case kReprofarmPow:
      return Power(x, second);
  }
  return NotANumber();
}

}  // namespace reprofarm::capi
