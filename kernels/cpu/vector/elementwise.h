// The element-wise operations.
#pragma once

#include <algorithm>
#include <array>

#include "kernels/cpu/vector/layer.h"
#include "kernels/experts.h"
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
    case Kind::kClampedGate:
      return ApplyKind<V, Kind::kClampedGate>(operation, y, count, out);
    case Kind::kTimesActivated:
      return ApplyKind<V, Kind::kTimesActivated>(operation, y, count, out);
    case Kind::kTimesSigmoid:
      return ApplyKind<V, Kind::kTimesSigmoid>(operation, y, count, out);
  }
}

template <typename V>
REPROFARM_SIMD void SumExperts(const ExpertSum& job, int64_t token) {
  constexpr int64_t kStep = 256;
  const int64_t choices = job.choices.PerToken();
  const int64_t columns = job.out.columns;
  for (int64_t first = 0; first < columns; first += kStep) {
    const int64_t count = std::min(kStep, columns - first);
    std::array<float, kStep> sums{};
    for (int64_t j = 0; j < choices; ++j) {
      const float* y = job.y.Row(token) + (j * columns) + first;
      const float weight = job.choices.Weight((token * choices) + j);
      for (int64_t i = 0; i < count; ++i) sums[i] = Fma(y[i], weight, sums[i]);
    }
    for (int64_t i = 0; i < count; ++i) job.Store(sums[i], job.out.Row(token)[first + i]);
  }
}

}  // namespace reprofarm::simd
