#include <algorithm>
#include <array>
#include <vector>

#include "kernels/reference/reference.h"

namespace reprofarm::reference {
namespace {

float DotInDeltaLanes(const std::vector<float>& column, const float* factors) {
  std::array<float, kDeltaLanes> lanes{};
  for (size_t d = 0; d < column.size(); ++d) {
    float& lane = lanes[d / kDeltaRun % kDeltaLanes];
    lane = Fma(column[d], factors[d], lane);
  }
  return PairwiseSum(lanes.data(), kDeltaLanes);
}

}  // namespace

void Remember(const Convolution& convolution) {
  const Matrix& x = convolution.x;
  for (int64_t row = 0; row < x.rows; ++row) {
    if (convolution.Remembers(row))
      std::copy_n(x.Row(row), x.columns, convolution.Remembered(convolution.places[row], 0));
  }
}

void ApplyDeltaRule(const DeltaRule& rule, int64_t sequence, int64_t head) {
  const DeltaHeads& heads = rule.heads;
  const int64_t first = rule.first_rows[sequence];
  const StatePlace place = rule.places[first];
  float* state = rule.State(place, head);
  std::vector<float> column(heads.key_size);
  for (int64_t c = 0; c < heads.value_size; ++c) {
    for (int64_t d = 0; d < heads.key_size; ++d)
      column[d] = place.position == 0 ? 0.0F : state[(d * heads.value_size) + c];
    for (int64_t row = first; row <= first + place.later; ++row) {
      const float decay = rule.Decay(row, head);
      for (float& element : column) element *= decay;
      const float* key = rule.Key(row, head);
      const float change =
          (rule.Value(row, head)[c] - DotInDeltaLanes(column, key)) * rule.Strength(row, head);
      for (int64_t d = 0; d < heads.key_size; ++d) column[d] = Fma(key[d], change, column[d]);
      rule.Output(row, head)[c] =
          Canonical(DotInDeltaLanes(column, rule.Query(row, head)) * rule.OutputScale());
    }
    for (int64_t d = 0; d < heads.key_size; ++d) state[(d * heads.value_size) + c] = column[d];
  }
}

}  // namespace reprofarm::reference
