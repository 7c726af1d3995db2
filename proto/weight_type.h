// Converts between the element types of messages and those of tensors.
#pragma once

#include "kernels/dtype.h"
#include "proto/suite.pb.h"

namespace reprofarm {

inline DType ToDType(v1::WeightType type) {
  static_assert(v1::WeightType_MAX == v1::WEIGHT_TYPE_F32, "handle the new type here");
  if (type == v1::WEIGHT_TYPE_BF16) return DType::kBf16;
  if (type == v1::WEIGHT_TYPE_F16) return DType::kF16;
  if (type == v1::WEIGHT_TYPE_F32) return DType::kF32;
  throw BadInput("the weights have a type that this release does not know");
}

// Rounded weights travel as FP32, which holds them exactly.
inline v1::WeightType ToWeightType(DType dtype) {
  switch (dtype) {
    case DType::kBf16:
      return v1::WEIGHT_TYPE_BF16;
    case DType::kF16:
      return v1::WEIGHT_TYPE_F16;
    case DType::kF32:
    case DType::kInt16:
    case DType::kFixed16:
      return v1::WEIGHT_TYPE_F32;
  }
  throw UnexpectedType(dtype);
}

}  // namespace reprofarm
