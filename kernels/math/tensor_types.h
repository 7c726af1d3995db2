// The types that float tensor cores multiply, and the rounding of FP32 values to them.
#pragma once

#include <cstdint>

#include "kernels/dtype.h"

namespace reprofarm {

enum class TensorType { kBf16, kF16, kTf32, kE4m3, kE5m2 };

REPROFARM_HOST_DEVICE constexpr BitFields FieldsOf(TensorType type) {
  switch (type) {
    case TensorType::kBf16:
      return {.exponent = 8, .fraction = 7};
    case TensorType::kF16:
      return {.exponent = 5, .fraction = 10};
    case TensorType::kTf32:
      return {.exponent = 8, .fraction = 10};
    case TensorType::kE4m3:
      return {.exponent = 4, .fraction = 3};
    case TensorType::kE5m2:
      break;
  }
  return {.exponent = 5, .fraction = 2};
}

// TF32 is stored as FP32, with its lowest 13 bits clear.
REPROFARM_HOST_DEVICE constexpr int ElementBytes(TensorType type) {
  return type == TensorType::kTf32 ? 4
                                   : (1 + FieldsOf(type).exponent + FieldsOf(type).fraction) / 8;
}

REPROFARM_HOST_DEVICE constexpr int ExponentBias(TensorType type) {
  return (1 << (FieldsOf(type).exponent - 1)) - 1;
}

// The stored bits of the nearest value of the type, with ties to even. E4M3 has no infinity, so a
// larger magnitude becomes 448.
REPROFARM_HOST_DEVICE uint32_t EncodeAs(TensorType type, float value) {
  const BitFields fields = FieldsOf(type);
  const int width = fields.exponent + fields.fraction;
  const int unused = (8 * ElementBytes(type)) - 1 - width;
  const uint32_t nan = (uint32_t{1} << width) - 1;
  if (IsNan(value)) return nan << unused;

  const uint32_t magnitude = BitsOf(value) & ~kSignBit;
  const int wide_exponent = magnitude < 0x800000 ? 1 : static_cast<int>(magnitude >> 23);
  const uint32_t significand = magnitude - (static_cast<uint32_t>(wide_exponent - 1) << 23);
  const int exponent = wide_exponent - 127 + ExponentBias(type);
  const int lost = 23 - fields.fraction + (exponent < 1 ? 1 - exponent : 0);
  const int shift = lost < 25 ? lost : 25;
  const uint32_t rounded =
      (significand + (uint32_t{1} << (shift - 1)) - 1 + ((significand >> shift) & 1)) >> shift;
  // The significand's leading bit adds one to the exponent's field.
  const uint32_t code =
      (static_cast<uint32_t>(exponent < 1 ? 0 : exponent - 1) << fields.fraction) + rounded;
  const uint32_t largest =
      type == TensorType::kE4m3 ? nan - 1 : nan >> fields.fraction << fields.fraction;
  return ((BitsOf(value) >> 31 << width) | (code < largest ? code : largest)) << unused;
}

// The exact value of an element with these stored bits.
REPROFARM_HOST_DEVICE float DecodeAs(TensorType type, uint32_t bits) {
  switch (type) {
    case TensorType::kBf16:
      return WidenBf16(static_cast<uint16_t>(bits));
    case TensorType::kF16:
      return WidenF16(static_cast<uint16_t>(bits));
    case TensorType::kTf32:
      return FloatFromBits(bits);
    case TensorType::kE5m2:
      return WidenF16(static_cast<uint16_t>(bits << 8));
    case TensorType::kE4m3:
      break;
  }
  if ((bits & 0x7F) == 0x7F) return FloatFromBits(kCanonicalNanBits);
  // As FP16, the same fields stand for a value that is 2^8 times smaller.
  return WidenF16(static_cast<uint16_t>(((bits & 0x80) << 8) | ((bits & 0x7F) << 7))) * 0x1p8F;
}

REPROFARM_HOST_DEVICE float RoundTo(TensorType type, float value) {
  return DecodeAs(type, EncodeAs(type, value));
}

}  // namespace reprofarm
