// RMSNorm and LayerNorm, and the preparation of heads for attention.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "kernels/attention.h"
#include "kernels/cpu/vector/block_attention.h"
#include "kernels/cpu/vector/reduce.h"
#include "kernels/operands.h"

namespace reprofarm::simd {

// Sums x[i] - mean, or its square if kSquares, in kNormLanes interleaved partial sums.
template <typename V, bool kSquares>
REPROFARM_SIMD float SumInLanes(std::span<const float> x, float mean) {
  alignas(kCacheLine) std::array<float, kNormLanes> lanes{};
  for (size_t start = 0; start < x.size(); start += kNormLanes) {
    const size_t count = std::min<size_t>(kNormLanes, x.size() - start);
    for (size_t i = 0; i < count; ++i) {
      const float centered = x[start + i] - mean;
      lanes[i] = kSquares ? Fma(centered, centered, lanes[i]) : lanes[i] + centered;
    }
  }
  return SumNeighbours<V, kNormLanes>(lanes.data());
}

template <typename V>
REPROFARM_SIMD void NormalizeRow(std::span<const float> x, const Norm& norm, float* out) {
  const int64_t count = std::ssize(x);
  const float mean =
      norm.bias == nullptr ? 0.0F : SumInLanes<V, false>(x, 0.0F) / static_cast<float>(count);
  const float inverse_rms = InverseRms(SumInLanes<V, true>(x, mean), count, norm.epsilon);
  for (int64_t i = 0; i < count; ++i) out[i] = norm.Finish(x[i] - mean, inverse_rms, i);
}

template <typename V>
REPROFARM_SIMD void PrepareHead(const AttentionInput& input, const HeadSteps& steps, int64_t row,
                                int64_t head) {
  float* values = input.Head(row, head);
  if (const float* gain = head < input.heads.queries ? steps.query_gain : steps.key_gain) {
    NormalizeRow<V>({values, values + input.heads.size}, {.gain = gain, .epsilon = steps.epsilon},
                    values);
  }
  if (steps.rotations == nullptr) return;
  const int64_t pairs = steps.Pairs(input.heads.size);
  const bool pairs_neighbours = steps.pairs_neighbours;
  const Rotation* rotations = steps.RotationsOf(row, input.places[row].position, input.heads.size);
  for (int64_t i = 0; i < pairs; ++i) RotatePair(rotations, i, pairs, pairs_neighbours, values);
}

template <typename V>
REPROFARM_SIMD void PrepareHeads(const AttentionInput& input, const HeadSteps& steps, int64_t row,
                                 int64_t key_head) {
  const Heads heads = input.heads;
  const int64_t group = heads.queries / heads.keys;
  for (int64_t i = 0; i < group; ++i) PrepareHead<V>(input, steps, row, (key_head * group) + i);
  if (!input.HasKeys()) return;
  PrepareHead<V>(input, steps, row, heads.queries + key_head);
  if (input.cache.keys.is_scaled) return CacheRoundedHead<V>(input, row, key_head);

  const int64_t slot = input.cache.SlotOf(input.places[row]);
  const float* key = input.Head(row, heads.queries + key_head);
  float* cached_key = input.CachedKey(key_head, slot);
  for (int64_t d = 0; d < heads.size; ++d) cached_key[d * kKeyBlock] = key[d];
  std::copy_n(input.Head(row, heads.queries + heads.keys + key_head), heads.size,
              input.CachedValue(key_head, slot));
}

}  // namespace reprofarm::simd
