// The element-wise operations.
#pragma once

#include "kernels/cpu/vector/layer.h"
#include "kernels/operands.h"

namespace reprofarm::simd {

// With the kind known to the compiler, the loop has no branches.
template <typename V, Elementwise::Kind kKind>
REPROFARM_SIMD void ApplyKind(Elementwise operation, const float* y, int64_t count, float* out) {
  operation.kind = kKind;
  const int64_t arity = operation.Arity();
  for (int64_t i = 0; i < count; ++i) {
    operation.Apply(y[arity * i], y[(arity * i) + arity - 1], out[i]);
  }
}

template <typename V>
REPROFARM_SIMD void Apply(const Elementwise& operation, const float* y, int64_t count, float* out) {
  using Kind = Elementwise::Kind;
  switch (operation.kind) {
    case Kind::kNone:
      return;
    case Kind::kAdd:
      return ApplyKind<V, Kind::kAdd>(operation, y, count, out);
    case Kind::kScale:
      return ApplyKind<V, Kind::kScale>(operation, y, count, out);
    case Kind::kCap:
      return ApplyKind<V, Kind::kCap>(operation, y, count, out);
    case Kind::kActivate:
      return ApplyKind<V, Kind::kActivate>(operation, y, count, out);
    case Kind::kGate:
      return ApplyKind<V, Kind::kGate>(operation, y, count, out);
  }
}

}  // namespace reprofarm::simd
