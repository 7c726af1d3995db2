// Single-value building blocks, compiled from this one source for the host and the device.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define REPROFARM_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define REPROFARM_HOST_DEVICE [[gnu::always_inline]] inline
#endif

namespace reprofarm {

inline constexpr uint32_t kSignBit = 0x80000000;
inline constexpr uint32_t kInfinityBits = 0x7F800000;
inline constexpr uint32_t kCanonicalNanBits = 0x7FC00000;

template <typename To, typename From>
REPROFARM_HOST_DEVICE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

REPROFARM_HOST_DEVICE uint32_t BitsOf(float value) { return BitCast<uint32_t>(value); }
REPROFARM_HOST_DEVICE float FloatFromBits(uint32_t bits) { return BitCast<float>(bits); }
REPROFARM_HOST_DEVICE float NegativeInfinity() { return FloatFromBits(kSignBit | kInfinityBits); }

REPROFARM_HOST_DEVICE bool IsNan(float value) {
  return (BitsOf(value) & ~kSignBit) > kInfinityBits;
}
REPROFARM_HOST_DEVICE bool IsFinite(float value) {
  return (BitsOf(value) & ~kSignBit) < kInfinityBits;
}

// Processors differ in the bits of the NaNs that they make, so every result is stored through this.
REPROFARM_HOST_DEVICE float Canonical(float value) {
  return IsNan(value) ? FloatFromBits(kCanonicalNanBits) : value;
}

// IEEE 754 fixes every bit of these, so the instruction and the C library agree.
REPROFARM_HOST_DEVICE float Fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
REPROFARM_HOST_DEVICE double Fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
REPROFARM_HOST_DEVICE float Sqrt(float value) { return __builtin_sqrtf(value); }

// A running maximum that ignores a NaN candidate. Processors' own max instructions differ in that.
REPROFARM_HOST_DEVICE float Larger(float so_far, float candidate) {
  return candidate > so_far ? candidate : so_far;
}

REPROFARM_HOST_DEVICE float WidenBf16(uint16_t bits) { return FloatFromBits(uint32_t{bits} << 16); }

REPROFARM_HOST_DEVICE float WidenF16(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t exponent = (bits >> 10) & 0x1FU;
  const uint32_t fraction = bits & 0x3FFU;
  if (exponent == 0) return FloatFromBits(sign | BitsOf(static_cast<float>(fraction) * 0x1p-24F));
  const uint32_t wide_exponent = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  return FloatFromBits(sign | (wide_exponent << 23) | (fraction << 13));
}

// Rounds to nearest, ties to even. Only a vendor's arithmetic narrows values.
REPROFARM_HOST_DEVICE uint16_t NarrowToBf16(float value) {
  const uint32_t bits = BitsOf(Canonical(value));
  return static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

// The SplitMix64 output function: a nonlinear bijection on 64 bits.
REPROFARM_HOST_DEVICE uint64_t Mix(uint64_t value) {
  value += 0x9E3779B97F4A7C15;
  value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
  value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
  return value ^ (value >> 31);
}

REPROFARM_HOST_DEVICE constexpr int64_t CeilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
REPROFARM_HOST_DEVICE constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return CeilDiv(value, multiple) * multiple;
}

}  // namespace reprofarm
