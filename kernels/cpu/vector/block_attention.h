// `block` attention for a few queries of one key head. Those of one sequence go through each key
// block together, so that each key and value is loaded once for all of them.
#pragma once

#include <array>

#include "kernels/cpu/vector/pairs.h"
#include "kernels/cpu/vector/reduce.h"

namespace reprofarm::simd {

// The padding keeps the rows of several queries in different sets of the cache.
inline constexpr int64_t kQueryStride = kMaxHeadSize + (kCacheLine / sizeof(int16_t));
using FactorRow = std::array<int16_t, kQueryStride>;
using SumRow = std::array<float, kQueryStride>;
static_assert(kBlockKeys <= kMaxHeadSize);

// Rounds one key head of a row, and its value head, into the cache.
template <typename V>
REPROFARM_SIMD void CacheRoundedHead(const AttentionInput& input, int64_t row, int64_t key_head) {
  const Heads& heads = input.heads;
  const Tensor& keys = input.cache.keys;
  const Tensor& values = input.cache.values;
  const int64_t to = input.cache.RowOf(key_head, input.cache.SlotOf(input.places[row]));
  const auto size = static_cast<size_t>(heads.size);
  FactorRow integers;
  keys.scales[to] =
      RoundBlock<V>({input.Head(row, heads.queries + key_head), size}, integers.data());
  int16_t* key = static_cast<int16_t*>(keys.data) + keys.layout.Offset(to, 0);
  for (size_t d = 0; d < size; d += 2)
    std::memcpy(key + (d * kCpuPanel), &integers[d], 2 * sizeof(int16_t));

  const std::span<const float> wide(input.Head(row, heads.queries + heads.keys + key_head), size);
  const Rounding rounding = ValueRounding(LargestMagnitude<V>(wide));
  RoundAll<V>(rounding, wide, integers.data());
  values.scales[to] = IsNan(keys.scales[to]) ? keys.scales[to] : rounding.scale;
  int16_t* value = static_cast<int16_t*>(values.data) + values.layout.Offset(to, 0);
  for (size_t d = 0; d < size; ++d) value[2 * d] = integers[d];
}

struct BlockQuery {
  TokenPlace place;
  float factor;
  BlockSoftmax softmax;
  float* totals;  // Points into the output.
};

template <typename V>
REPROFARM_SIMD inline float SumInWeightLanes(const float* terms) {
  using Lanes [[gnu::vector_size(kWeightLanes * sizeof(float))]] = float;
  Lanes sums = {};
  for (int j = 0; j < kBlockKeys; j += kWeightLanes) {
    Lanes next;
    std::memcpy(&next, terms + j, sizeof(next));
    sums += next;
  }
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

// Turns a query's exact dot products with keys `begin` up to `end` into rounded weights. The other
// keys of the block, which starts at row `first` of the cache, get zeros.
template <typename V>
REPROFARM_SIMD KeyBlockSummary WeighKeyBlock(const AttentionInput& input, float query_factor,
                                             int64_t first, int begin, int end, const float* dots,
                                             int16_t* rounded) {
  const float* key_scales = input.cache.keys.scales + first;
  const float* value_scales = input.cache.values.scales + first;
  const Scoring scoring = input.scoring;
  alignas(kCacheLine) std::array<float, kBlockKeys> terms;
  alignas(kCacheLine) std::array<float, kBlockKeys> scaled;
  for (int j = 0; j < kBlockKeys; ++j) terms[j] = (dots[j] * key_scales[j]) * query_factor;
  if (scoring.cap != 0) {
    for (float& term : terms) term = scoring.CapInBase2(term);
  }
  for (int j = 0; j < kBlockKeys; ++j) {
    const float score = Larger(NegativeInfinity(), terms[j]);
    terms[j] = j >= begin && j < end ? score : NegativeInfinity();
  }
  const float top = __builtin_ceilf(Largest<V, kBlockKeys>(terms.data()));
  for (int j = 0; j < kBlockKeys; ++j) {
    const bool is_seen = j >= begin && j < end;
    const float weight = CubicExp2(terms[j] - top);
    const float value_scale = value_scales[j];
    terms[j] = is_seen ? weight : 0.0F;
    scaled[j] = terms[j] * (is_seen ? value_scale : 0.0F);
  }
  const Rounding rounding = WeightRounding(SumInWeightLanes<V>(scaled.data()));
  for (int j = 0; j < kBlockKeys; ++j) rounded[j] = static_cast<int16_t>(rounding.Round(scaled[j]));
  return {.top = top,
          .weight =
              IsFinite(top) ? SumInWeightLanes<V>(terms.data()) : FloatFromBits(kCanonicalNanBits),
          .scale = rounding.scale};
}

// Adds the key block that starts at position `start` to `count` queries of one sequence.
template <typename V>
REPROFARM_SIMD void AddKeyBlock(const AttentionInput& input, int64_t key_head, int32_t start,
                                const FactorRow* rounded_queries, BlockQuery* queries,
                                int64_t count) {
  const int64_t size = input.heads.size;
  const Tensor& keys = input.cache.keys;
  const Tensor& values = input.cache.values;
  const int64_t first =
      input.cache.RowOf(key_head, input.cache.SlotOf(queries->place.first_slot, start));
  int used = 0;  // No query sees a key of the block from this one on.
  for (int64_t q = 0; q < count; ++q) used = std::max(used, queries[q].place.position + 1 - start);
  used = std::min(used, kBlockKeys);

  alignas(kCacheLine) std::array<SumRow, QueryRange::kMaxBlockCount> sums;
  alignas(kCacheLine) std::array<FactorRow, QueryRange::kMaxBlockCount> weights;
  std::array<BlockSoftmax::Step, QueryRange::kMaxBlockCount> steps;
  const auto* first_value =
      static_cast<const int16_t*>(values.data) + values.layout.Offset(first, 0);
  for (int key = 0; key < kBlockKeys; key += kCpuPanel) {
    SumPairs<V, kQueryStride>(
        {.factors = rounded_queries->data(),
         .operand = static_cast<const int16_t*>(keys.data) + keys.layout.Offset(first + key, 0),
         .operand_stride = 2 * kCpuPanel,
         .pairs = key < used ? size / 2 : 0,
         .out = &sums[0][key],
         .out_stride = kQueryStride,
         .ahead = reinterpret_cast<const std::byte*>(first_value + (key * size)),
         .ahead_step = 2 * kCpuPanel * sizeof(int16_t)},
        count);
  }
  for (int64_t q = 0; q < count; ++q) {
    const int32_t position = queries[q].place.position;
    const int begin = std::max(input.scoring.FirstSeen(position) - start, 0);
    const int end = std::min(position + 1 - start, kBlockKeys);
    if (begin < end) {
      steps[q] = queries[q].softmax.Add(WeighKeyBlock<V>(input, queries[q].factor, first, begin,
                                                         end, sums[q].data(), weights[q].data()));
    } else {
      weights[q].fill(0);
      steps[q] = {.running_factor = 1, .block_factor = 0};
    }
  }
  const auto* next_keys = static_cast<const int16_t*>(keys.data) + ((first + kBlockKeys) * size);
  for (int64_t column = 0; column < size; column += kCpuPanel) {
    SumPairs<V, kQueryStride>(
        {.factors = weights[0].data(),
         .operand = first_value + (2 * column),
         .operand_stride = 2 * values.layout.padded_columns,
         .pairs = CeilDiv(used, 2),
         .out = &sums[0][column],
         .out_stride = kQueryStride,
         .ahead = reinterpret_cast<const std::byte*>(next_keys + (column * kBlockKeys)),
         .ahead_step = 2 * kCpuPanel * sizeof(int16_t)},
        count);
  }
  for (int64_t q = 0; q < count; ++q) {
    float* __restrict totals = queries[q].totals;
    for (int64_t d = 0; d < size; ++d) totals[d] = steps[q].Apply(totals[d], sums[q][d]);
  }
}

template <typename V>
REPROFARM_SIMD void BlockAttend(const AttentionInput& input, const QueryRange& range,
                                const Matrix& out) {
  const int64_t size = input.heads.size;
  const int64_t group = input.heads.queries / input.heads.keys;
  alignas(kCacheLine) std::array<FactorRow, QueryRange::kMaxBlockCount> rounded;
  std::array<BlockQuery, QueryRange::kMaxBlockCount> queries;
  for (int64_t q = 0; q < range.count; ++q) {
    const int64_t row = (range.first + q) / group;
    const int64_t head = (range.key_head * group) + ((range.first + q) % group);
    const float* query = input.Head(row, head);
    const float scale = RoundBlock<V>({query, query + size}, rounded[q].data());
    queries[q] = {.place = input.places[row],
                  .factor = input.scoring.QueryFactor(scale),
                  .softmax = input.FirstSoftmax(head),
                  .totals = out.Row(row) + (head * size)};
    std::fill_n(queries[q].totals, size, 0.0F);
  }

  for (int64_t q = 0, next = 0; q < range.count; q = next) {
    int32_t lowest = queries[q].place.position;
    int32_t highest = lowest;
    for (; next < range.count && queries[next].place.first_slot == queries[q].place.first_slot;
         ++next) {
      lowest = std::min(lowest, queries[next].place.position);
      highest = std::max(highest, queries[next].place.position);
    }
    for (int32_t start = input.scoring.FirstSeen(lowest) / kBlockKeys * kBlockKeys;
         start <= highest; start += kBlockKeys) {
      AddKeyBlock<V>(input, range.key_head, start, &rounded[q], &queries[q], next - q);
    }
  }

  for (int64_t q = 0; q < range.count; ++q) {
    const float inverse_weight = 1 / queries[q].softmax.weight;
    float* totals = queries[q].totals;
    for (int64_t d = 0; d < size; ++d) totals[d] = BlockSoftmax::Finish(totals[d], inverse_weight);
  }
}

}  // namespace reprofarm::simd
