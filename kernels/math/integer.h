// The roundings and the checksum of `integer` arithmetic, compiled for both host and device.
// docs/numerics.md defines them. Every step between the roundings is exact, so its order does not
// matter.
#pragma once

#include <cstdint>

#include "kernels/math/scalar.h"

namespace reprofarm {

inline constexpr int kWeightBits = 16;
inline constexpr int kActivationBits = 24;
// A sum of at most this many products stays below 2^63.
inline constexpr int64_t kMaxIntegerDepth = int64_t{1} << 25;
// The exponent of a row that holds an infinity or a NaN. Its integers are zeros.
inline constexpr int32_t kNonFiniteExponent = 1 << 14;

// The results order as the magnitudes do, with infinities and NaNs above all others.
REPROFARM_HOST_DEVICE uint32_t MagnitudeBits(float value) { return BitsOf(value) & ~kSignBit; }

// Returns 2^exponent, for an exponent from -126 to 127.
REPROFARM_HOST_DEVICE float FloatPowerOfTwo(int32_t exponent) {
  return FloatFromBits(static_cast<uint32_t>(exponent + 127) << 23);
}

// The least e with largest <= 127 * 2^(bits - 8) * 2^e, from a row's largest MagnitudeBits.
REPROFARM_HOST_DEVICE int32_t RowExponent(uint32_t largest, int bits) {
  if (largest >= kInfinityBits) return kNonFiniteExponent;
  if (largest == 0) return 0;
  // Binary64 has no subnormals in this range. A significand above 127/64 carries into the exponent.
  constexpr uint64_t kCarry = (uint64_t{1} << 46) - 1;
  const auto wide = BitCast<uint64_t>(static_cast<double>(FloatFromBits(largest)));
  return static_cast<int32_t>((wide + kCarry) >> 52) - 1023 - (bits - 2);
}

// Turns the elements of a row into its integers.
struct RowScale {
  // The scale 2^-exponent may be outside binary32's range, so it is kept as two factors.
  float first = 0;
  float second = 0;
  bool is_finite = false;

  REPROFARM_HOST_DEVICE static RowScale Of(int32_t exponent) {
    if (exponent == kNonFiniteExponent) return {};
    const int32_t half = exponent / 2;
    return {.first = FloatPowerOfTwo(-half),
            .second = FloatPowerOfTwo(half - exponent),
            .is_finite = true};
  }

  // The scaling is exact, except for results far below 1/2, which round to zero anyway.
  REPROFARM_HOST_DEVICE int32_t Round(float value) const {
    const float scaled = is_finite ? value * first * second : 0.0F;
#ifdef __CUDA_ARCH__
    return __float2int_rn(scaled);
#else
    return static_cast<int32_t>(__builtin_rintf(scaled));
#endif
  }
};

// Whether RoundOrdinarySum may be used: 2^exponent is normal, and so no result is subnormal.
REPROFARM_HOST_DEVICE bool IsOrdinaryExponent(int32_t exponent) {
  return exponent >= -126 && exponent <= 127;
}

REPROFARM_HOST_DEVICE float RoundOrdinarySum(int64_t sum, int32_t exponent) {
  return static_cast<float>(sum) * FloatPowerOfTwo(exponent);
}

// sum * 2^exponent, rounded once. `exponent` is that of a row, or the sum of those of two.
REPROFARM_HOST_DEVICE float RoundSum(int64_t sum, int32_t exponent) {
  if (exponent > kNonFiniteExponent / 2) return FloatFromBits(kCanonicalNanBits);
  // Bits that binary64 cannot hold become a sticky bit, so that rounding twice creates no tie.
  constexpr int64_t kExact = int64_t{1} << 53;
  constexpr int64_t kDropped = 0x7FF;
  if ((sum >= kExact || sum <= -kExact) && (sum & kDropped) != 0) {
    sum = (sum & ~kDropped) | (kDropped + 1);
  }
  const auto power = BitCast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
  return static_cast<float>(static_cast<double>(sum) * power);
}

// What the checksum multiplies column n of the sums by. It is odd, so no change to one sum is lost
// modulo 2^64.
REPROFARM_HOST_DEVICE uint64_t CheckFactor(int64_t n) { return Mix(static_cast<uint64_t>(n)) | 1; }

}  // namespace reprofarm
