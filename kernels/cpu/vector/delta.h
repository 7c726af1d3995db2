// A gated delta layer. A vector's lanes are neighbouring columns, which never meet in a sum.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/vector/layer.h"
#include "kernels/delta.h"

namespace reprofarm::simd {

template <typename V>
REPROFARM_SIMD void ConvolveRow(const Convolution& convolution, int64_t row) {
  const int64_t columns = convolution.x.columns;
  const int32_t taps = convolution.taps;
  float* __restrict sums = convolution.out.Row(row);
  std::fill_n(sums, columns, 0.0F);
  for (int32_t tap = 0; tap < taps; ++tap) {
    const float* input = convolution.Input(convolution.places[row], row, taps - 1 - tap);
    const float* weights = convolution.weights + tap;
    for (int64_t c = 0; c < columns; ++c)
      sums[c] = Fma(input == nullptr ? 0.0F : input[c], weights[c * taps], sums[c]);
  }
  for (int64_t c = 0; c < columns; ++c) sums[c] = Canonical(Activate(Activation::kSilu, sums[c]));
}

// Some neighbouring columns of one head's state, where they stay in the nearest cache.
template <typename V>
class StateColumns {
 public:
  using Floats = typename V::Floats;

  // The columns beyond `count` are zeros, and are never stored.
  REPROFARM_SIMD static Floats LoadSome(const float* from, int64_t count) {
    if (count == V::kLanes) return Load<V>(from);
    Floats floats = {};
    std::memcpy(&floats, from, count * sizeof(float));
    return floats;
  }

  REPROFARM_SIMD StateColumns(const DeltaHeads& heads, const float* state, int64_t count)
      : size_(heads.key_size) {
    for (int64_t d = 0; d < size_; ++d) rows_[d] = LoadSome(state + (d * heads.value_size), count);
  }

  REPROFARM_SIMD void Save(const DeltaHeads& heads, float* state, int64_t count) const {
    for (int64_t d = 0; d < size_; ++d)
      std::memcpy(state + (d * heads.value_size), &rows_[d], count * sizeof(float));
  }

  REPROFARM_SIMD void Scale(float factor) {
    for (int64_t d = 0; d < size_; ++d) rows_[d] *= factor;
  }

  REPROFARM_SIMD void Add(const float* key, Floats change) {
    for (int64_t d = 0; d < size_; ++d) rows_[d] = V::Fma(V::Broadcast(key[d]), change, rows_[d]);
  }

  REPROFARM_SIMD Floats Dot(const float* factors) const {
    Floats lanes[kDeltaLanes] = {};
    for (int64_t first = 0; first < size_; first += int64_t{kDeltaLanes} * kDeltaRun) {
      REPROFARM_UNROLL
      for (int i = 0; i < kDeltaLanes * kDeltaRun; ++i) {
        if (first + (i - (i % kDeltaRun)) >= size_) break;
        Floats& lane = lanes[i / kDeltaRun];
        lane = V::Fma(rows_[first + i], V::Broadcast(factors[first + i]), lane);
      }
    }
    return ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) +
           ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]));
  }

 private:
  int64_t size_;
  Floats rows_[kMaxDeltaKeySize];
};

template <typename V>
REPROFARM_SIMD void ApplyDeltaRule(const DeltaRule& rule, int64_t sequence, int64_t head) {
  const DeltaHeads& heads = rule.heads;
  const int64_t first = rule.first_rows[sequence];
  const StatePlace place = rule.places[first];
  std::vector<float> decays(place.later + 1);
  for (int64_t i = 0; i <= place.later; ++i) decays[i] = rule.Decay(first + i, head);

  for (int64_t column = 0; column < heads.value_size; column += V::kLanes) {
    const int64_t count = std::min<int64_t>(V::kLanes, heads.value_size - column);
    float* stored = rule.State(place, head) + column;
    StateColumns<V> state(heads, stored, place.position == 0 ? 0 : count);
    for (int64_t row = first; row <= first + place.later; ++row) {
      const float* key = rule.Key(row, head);
      const auto values = StateColumns<V>::LoadSome(rule.Value(row, head) + column, count);
      state.Scale(decays[row - first]);
      state.Add(key, (values - state.Dot(key)) * rule.Strength(row, head));
      const auto outputs = state.Dot(rule.Query(row, head)) * rule.OutputScale();
      for (int64_t c = 0; c < count; ++c)
        rule.Output(row, head)[column + c] = Canonical(outputs[c]);
    }
    state.Save(heads, stored, count);
  }
}

}  // namespace reprofarm::simd
