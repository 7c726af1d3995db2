#include <algorithm>
#include <array>

#include "kernels/reference/block.h"
#include "kernels/reference/reference.h"

namespace reprofarm::reference {
namespace {

// A softmax-weighted sum of values over some keys, not yet divided by its `weight`.
struct PartialAttention {
  float max = NegativeInfinity();
  float weight = 0.0F;
  std::array<float, kMaxHeadSize> sum{};
};

// Takes keys `begin` up to `end` of the block that starts at `first_slot`.
PartialAttention AttendBlock(const AttentionInput& input, const float* query, int64_t key_head,
                             int64_t first_slot, int64_t begin, int64_t end) {
  PartialAttention block;
  std::array<float, kKeyBlock> scores{};
  for (int64_t j = begin; j < end; ++j) {
    const float* key = input.CachedKey(key_head, first_slot + j);
    float dot = 0.0F;
    for (int64_t d = 0; d < input.heads.size; ++d) dot = Fma(query[d], key[d * kKeyBlock], dot);
    scores[j] = input.scoring.Score(dot);
    block.max = Larger(block.max, scores[j]);
  }
  std::array<float, kKeyBlock> weights{};
  for (int64_t j = begin; j < end; ++j) {
    weights[j] = Exp(scores[j] - block.max);
    const float* value = input.CachedValue(key_head, first_slot + j);
    for (int64_t d = 0; d < input.heads.size; ++d) {
      block.sum[d] = Fma(weights[j], value[d], block.sum[d]);
    }
  }
  block.weight = PairwiseSum(weights.data(), kKeyBlock);
  return block;
}

}  // namespace

void PrepareHeads(const AttentionInput& input, const HeadSteps& steps, int64_t row) {
  const Heads& heads = input.heads;
  const TokenPlace place = input.places[row];
  const int64_t pairs = steps.Pairs(heads.size);
  const int64_t key_heads = input.HasKeys() ? heads.keys : 0;
  for (int64_t head = 0; head < heads.queries + key_heads; ++head) {
    float* values = input.Head(row, head);
    if (const float* gain = head < heads.queries ? steps.query_gain : steps.key_gain) {
      NormalizeRow({values, values + heads.size}, {.gain = gain, .epsilon = steps.epsilon}, values);
    }
    for (int64_t i = 0; steps.rotations != nullptr && i < pairs; ++i) {
      RotatePair(steps.RotationsOf(row, place.position, heads.size), i, pairs,
                 steps.pairs_neighbours, values);
    }
  }
  const int64_t slot = input.cache.SlotOf(place);
  for (int64_t head = 0; head < key_heads; ++head) {
    if (input.cache.keys.is_scaled) {
      CacheRoundedHead(input, row, head);
      continue;
    }
    const float* key = input.Head(row, heads.queries + head);
    const float* value = input.Head(row, heads.queries + heads.keys + head);
    for (int64_t d = 0; d < heads.size; ++d) {
      input.CachedKey(head, slot)[d * kKeyBlock] = key[d];
      input.CachedValue(head, slot)[d] = value[d];
    }
  }
}

void AttendHead(const AttentionInput& input, int64_t row, int64_t head, float* out) {
  const TokenPlace place = input.places[row];
  const int32_t first = input.scoring.FirstSeen(place.position);
  PartialAttention running{.max = input.FirstMax(head), .weight = input.FirstWeight()};
  for (int32_t start = first - (first % kKeyBlock); start <= place.position; start += kKeyBlock) {
    const PartialAttention block = AttendBlock(
        input, input.Head(row, head), input.heads.KeyHeadOf(head),
        input.cache.SlotOf(place.first_slot, start), std::max<int64_t>(first - start, 0),
        std::min<int64_t>(kKeyBlock, place.position + 1 - start));
    const SoftmaxMerge merge = SoftmaxMerge::Of(running.max, block.max);
    running.max = merge.max;
    running.weight = merge.Apply(running.weight, block.weight);
    for (int64_t d = 0; d < input.heads.size; ++d) {
      running.sum[d] = merge.Apply(running.sum[d], block.sum[d]);
    }
  }
  for (int64_t d = 0; d < input.heads.size; ++d) {
    out[d] = Canonical(running.sum[d] / running.weight);
  }
}

}  // namespace reprofarm::reference
