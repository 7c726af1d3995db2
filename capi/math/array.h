// The caller's arrays, whose elements are widened to FP32 when read and rounded when written.
#pragma once

#include <cstdint>

#include "capi/reprofarm.h"
#include "kernels/math/scalar.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace reprofarm::capi {

// Rounds to nearest, ties to even.
REPROFARM_HOST_DEVICE uint16_t NarrowToF16(float value) {
  if (IsNan(value)) return 0x7E00;
#ifdef __CUDA_ARCH__
  return __half_as_ushort(__float2half_rn(value));
#else
  const uint32_t sign = (BitsOf(value) & kSignBit) >> 16;
  const uint32_t size = BitsOf(value) & ~kSignBit;
  if (size >= BitsOf(65520.0F)) return static_cast<uint16_t>(sign | 0x7C00);
  // Subnormal FP16 numbers are 2^-24 apart, and so are FP32 numbers from 0.5 on.
  if (size < BitsOf(0x1p-14F))
    return static_cast<uint16_t>(sign | (BitsOf(FloatFromBits(size) + 0.5F) - BitsOf(0.5F)));
  const uint32_t rebiased = size - ((127 - 15) << 23);
  return static_cast<uint16_t>(sign | ((rebiased + 0xFFF + ((rebiased >> 13) & 1)) >> 13));
#endif
}

REPROFARM_HOST_DEVICE float Widen(ReprofarmType type, uint16_t bits) {
#ifdef __CUDA_ARCH__
  return type == kReprofarmBf16 ? WidenBf16(bits) : __half2float(__ushort_as_half(bits));
#else
  return type == kReprofarmBf16 ? WidenBf16(bits) : WidenF16(bits);
#endif
}

REPROFARM_HOST_DEVICE uint16_t Narrow(ReprofarmType type, float value) {
  return type == kReprofarmBf16 ? NarrowToBf16(value) : NarrowToF16(value);
}

REPROFARM_HOST_DEVICE float RoundTo(ReprofarmType type, float value) {
  return type == kReprofarmF32 ? value : Widen(type, Narrow(type, value));
}

REPROFARM_HOST_DEVICE int64_t BytesOfType(ReprofarmType type) {
  return type == kReprofarmF32 ? 4 : 2;
}

struct Input {
  const void* data = nullptr;
  ReprofarmType type = kReprofarmF32;

  REPROFARM_HOST_DEVICE float operator[](int64_t i) const {
    if (type == kReprofarmF32) return static_cast<const float*>(data)[i];
    return Widen(type, static_cast<const uint16_t*>(data)[i]);
  }
  REPROFARM_HOST_DEVICE Input From(int64_t i) const {
    return {static_cast<const char*>(data) + (i * BytesOfType(type)), type};
  }
};

struct Output {
  void* data = nullptr;
  ReprofarmType type = kReprofarmF32;

  REPROFARM_HOST_DEVICE void Store(int64_t i, float value) const {
    if (type == kReprofarmF32) {
      static_cast<float*>(data)[i] = Canonical(value);
    } else {
      static_cast<uint16_t*>(data)[i] = Narrow(type, value);
    }
  }
  REPROFARM_HOST_DEVICE Output From(int64_t i) const {
    return {static_cast<char*>(data) + (i * BytesOfType(type)), type};
  }
};

// The row and the column of an index into a dense matrix.
struct Cell {
  int64_t row;
  int64_t column;

  // A division of 32 bits is several times as fast as one of 64.
  REPROFARM_HOST_DEVICE static Cell Of(int64_t i, int64_t columns) {
    const int64_t row = ((i | columns) >> 32) == 0
                            ? int64_t{static_cast<uint32_t>(i) / static_cast<uint32_t>(columns)}
                            : i / columns;
    return {row, i - (row * columns)};
  }
};

}  // namespace reprofarm::capi
