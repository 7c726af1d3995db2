// The types of a tensor's elements. Code that depends on the type switches over it with no default,
// so a new type does not compile until it is handled.
#pragma once

#include <cstdint>

#include "base/error.h"
#include "kernels/math/scalar.h"

namespace reprofarm {

// kFixed16 holds the weights of `integer` arithmetic. A tensor of that type is never a view of some
// rows, and is read only through IntegerWeights.
enum class DType { kF32, kBf16, kF16, kInt16, kFixed16 };

// The widths of an element's fields, which follow its sign bit.
struct BitFields {
  int exponent = 0;
  int fraction = 0;
};

REPROFARM_HOST_DEVICE constexpr BitFields FieldsOf(DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return {.exponent = 8, .fraction = 23};
    case DType::kBf16:
      return {.exponent = 8, .fraction = 7};
    case DType::kF16:
      return {.exponent = 5, .fraction = 10};
    case DType::kInt16:
    case DType::kFixed16:
      break;
  }
  return {.exponent = 0, .fraction = 15};
}

REPROFARM_HOST_DEVICE constexpr int64_t ElementBytes(DType dtype) {
  return (1 + FieldsOf(dtype).exponent + FieldsOf(dtype).fraction) / 8;
}

// The exact value of an element with these stored bits. It is NaN for a type whose elements have no
// value without their scale.
REPROFARM_HOST_DEVICE float WidenBits(DType dtype, uint32_t bits) {
  switch (dtype) {
    case DType::kF32:
      return FloatFromBits(bits);
    case DType::kBf16:
      return WidenBf16(static_cast<uint16_t>(bits));
    case DType::kF16:
      return WidenF16(static_cast<uint16_t>(bits));
    case DType::kInt16:
      return static_cast<int16_t>(bits);
    case DType::kFixed16:
      break;
  }
  return FloatFromBits(kCanonicalNanBits);
}

// Makes the error to throw when code gets an element type that it does not handle.
inline Error UnexpectedType(DType dtype) {
  return Error(ErrorKind::kInternal, "an operation got the element type ", static_cast<int>(dtype));
}

}  // namespace reprofarm
