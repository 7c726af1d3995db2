// Elementary functions built only from correctly rounded operations. Those of the C library and of
// CUDA differ between processors and versions. docs/numerics.md defines each; no bit may change.
#pragma once

#include <cstdint>

#include "kernels/math/scalar.h"

namespace reprofarm {

// e^x in binary32. It has no branches, so that compilers can vectorise loops over it.
REPROFARM_HOST_DEVICE float Exp(float x) {
  constexpr float kRoundingShift = 0x1.8p23F;  // Adding it leaves an integer in the low bits.
  x = x < -104.0F ? -104.0F : x;
  x = x > 89.0F ? 89.0F : x;
  const float shifted = Fma(x, 0x1.715476p0F, kRoundingShift);
  const float n = shifted - kRoundingShift;
  const float r = Fma(n, -0x1.7f7d1cp-20F, Fma(n, -0x1.62e4p-1F, x));

  float series = 1.0F / 5040.0F;
  series = Fma(series, r, 1.0F / 720.0F);
  series = Fma(series, r, 1.0F / 120.0F);
  series = Fma(series, r, 1.0F / 24.0F);
  series = Fma(series, r, 1.0F / 6.0F);
  series = Fma(series, r, 0.5F);
  series = Fma(series, r, 1.0F);
  series = Fma(series, r, 1.0F);

  // 2^n is applied as two normal factors, so that only the last product rounds.
  const uint32_t both_exponents = BitsOf(shifted) - BitsOf(kRoundingShift) + (2 * 127);
  const uint32_t first = both_exponents / 2;
  return series * FloatFromBits(first << 23) * FloatFromBits((both_exponents - first) << 23);
}

// tanh x in binary32, without branches like Exp.
REPROFARM_HOST_DEVICE float Tanh(float x) {
  const float size = FloatFromBits(BitsOf(x) & ~kSignBit);
  const float square = size * size;
  float series = 62.0F / 2835.0F;
  series = Fma(series, square, -17.0F / 315.0F);
  series = Fma(series, square, 2.0F / 15.0F);
  series = Fma(series, square, -1.0F / 3.0F);
  const float near_zero = Fma(series * square, size, size);
  const float decay = Exp(-2.0F * size);
  const float far_out = (1.0F - decay) / (1.0F + decay);
  return FloatFromBits(BitsOf(size < 0.25F ? near_zero : far_out) | (BitsOf(x) & kSignBit));
}

// The functions below work in binary64 and round once at the end.
namespace elementary_internal {

inline constexpr double kLn2 = 0x1.62e42fefa39efp-1;

// The nearest integer, for a magnitude below 2^51.
REPROFARM_HOST_DEVICE double Nearest(double value) { return (value + 0x1.8p52) - 0x1.8p52; }

// ln x, for a positive normal x.
REPROFARM_HOST_DEVICE double LogWide(double x) {
  constexpr uint64_t kFractionMask = (uint64_t{1} << 52) - 1;
  const auto bits = BitCast<uint64_t>(x);
  const auto exponent = static_cast<double>(static_cast<int>(bits >> 52) - 1023);
  const auto significand = BitCast<double>((bits & kFractionMask) | BitCast<uint64_t>(1.0));
  const double z = (significand - 1.0) / (significand + 1.0);
  double series = 0.0;
  for (int odd = 35; odd >= 1; odd -= 2) series = Fma(series, z * z, 1.0 / odd);
  return Fma(exponent, kLn2, (2.0 * z) * series);
}

// e^x, for a magnitude below 700.
REPROFARM_HOST_DEVICE double ExpWide(double x) {
  const double n = Nearest(x / kLn2);
  const double r = Fma(-n, kLn2, x);
  double series = 1.0;
  for (int term = 14; term >= 1; --term) series = Fma(series, r / term, 1.0);
  return series * BitCast<double>(static_cast<uint64_t>(static_cast<int64_t>(n) + 1023) << 52);
}

}  // namespace elementary_internal

// ln x, for a positive normal x.
REPROFARM_HOST_DEVICE float Log(float x) {
  return static_cast<float>(elementary_internal::LogWide(x));
}

// ln(1 + e^x).
REPROFARM_HOST_DEVICE float Softplus(float x) {
  if (IsNan(x) || x > 20.0F) return x;
  return static_cast<float>(elementary_internal::LogWide(1.0 + static_cast<double>(Exp(x))));
}

// base^exponent, for a positive normal base and an exponent in [0, 1].
REPROFARM_HOST_DEVICE float Pow(float base, float exponent) {
  return static_cast<float>(elementary_internal::ExpWide(static_cast<double>(exponent) *
                                                         elementary_internal::LogWide(base)));
}

struct Rotation {
  float cos;
  float sin;
};

// The cosine and sine of an angle in [0, 2^31).
REPROFARM_HOST_DEVICE Rotation CosSin(float angle) {
  constexpr double kHalfPi = 0x1.921fb54442d18p0;
  constexpr double kHalfPiRest = 0x1.1a62633145c07p-54;
  const double wide = angle;
  const double n = elementary_internal::Nearest(wide / kHalfPi);
  const double r = Fma(-n, kHalfPiRest, Fma(-n, kHalfPi, wide));
  double cos_series = 1.0;
  double sin_series = 1.0;
  for (int even = 16; even >= 2; even -= 2) {
    cos_series = Fma(cos_series, -(r * r) / ((even - 1) * even), 1.0);
    sin_series = Fma(sin_series, -(r * r) / (even * (even + 1)), 1.0);
  }
  const auto cos = static_cast<float>(cos_series);
  const auto sin = static_cast<float>(sin_series * r);
  switch (static_cast<int64_t>(n) % 4) {
    case 0:
      return {.cos = cos, .sin = sin};
    case 1:
      return {.cos = -sin, .sin = cos};
    case 2:
      return {.cos = -cos, .sin = -sin};
    default:
      return {.cos = sin, .sin = -cos};
  }
}

}  // namespace reprofarm
