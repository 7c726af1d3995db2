// Attention for a few queries of one key head. Those that see the same keys of a block go through
// it together, so that each key and value is loaded once for all of them.
#pragma once

#include <algorithm>
#include <array>

#include "kernels/cpu/simd_kernels.h"
#include "kernels/cpu/vector/reduce.h"

namespace reprofarm::simd {

// Holds one query's values: one for each element of a head, or for each key of a block.
// The padding keeps the rows of several queries in different sets of the cache.
using QueryRow = std::array<float, kMaxHeadSize + (kCacheLine / sizeof(float))>;
static_assert(kKeyBlock <= kMaxHeadSize);

// For each query q: out[q][i] = the sum over ascending j of factors[q][j] * rows[j * stride + i],
// with j from `begin` up to `end`, and i below `width`.
struct Combination {
  const QueryRow* factors;
  int64_t begin;
  int64_t end;
  const float* rows;
  int64_t stride;
  int64_t width;
  QueryRow* out;
};

template <typename V, int kQueries, int kVectors>
REPROFARM_SIMD inline void CombineTile(const Combination& job, int64_t column) {
  using Floats = typename V::Floats;
  Floats sums[kQueries][kVectors] = {};
  for (int64_t j = job.begin; j < job.end; ++j) {
    const float* row = job.rows + (j * job.stride) + column;
    REPROFARM_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      const Floats factor = V::Broadcast(job.factors[q][j]);
      REPROFARM_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[q][v] = V::Fma(factor, Load<V>(row + (v * V::kLanes)), sums[q][v]);
      }
    }
  }
  QueryRow* out = job.out;
  REPROFARM_UNROLL
  for (int q = 0; q < kQueries; ++q) {
    REPROFARM_UNROLL
    for (int v = 0; v < kVectors; ++v) Store<V>(sums[q][v], &out[q][column + (v * V::kLanes)]);
  }
}

// Computes the columns from `column` on that fill whole vectors, in ever narrower tiles.
template <typename V, int kQueries, int kVectors>
REPROFARM_SIMD inline void CombineVectors(const Combination& job, int64_t column) {
  constexpr int64_t kWidth = kVectors * V::kLanes;
  for (; column + kWidth <= job.width; column += kWidth) {
    CombineTile<V, kQueries, kVectors>(job, column);
  }
  if constexpr (kVectors > 1) CombineVectors<V, kQueries, kVectors / 2>(job, column);
}

template <typename V>
REPROFARM_SIMD void CombineLastColumns(const Combination& job, int64_t query) {
  for (int64_t i = job.width - (job.width % V::kLanes); i < job.width; ++i) {
    float sum = 0.0F;
    for (int64_t j = job.begin; j < job.end; ++j) {
      sum = Fma(job.factors[query][j], job.rows[(j * job.stride) + i], sum);
    }
    job.out[query][i] = sum;
  }
}

// `queries` is at most kQueries.
template <typename V, int kQueries = QueryRange::kMaxCount>
REPROFARM_SIMD void Combine(const Combination& job, int64_t queries) {
  if constexpr (kQueries > 1) {
    if (queries < kQueries) return Combine<V, kQueries - 1>(job, queries);
  }
  CombineVectors<V, kQueries, TileVectors<V>(kQueries, kKeyBlock)>(job, 0);
  if (job.width % V::kLanes == 0) return;
  for (int64_t query = 0; query < queries; ++query) CombineLastColumns<V>(job, query);
}

// The keys of one block that a query sees: none unless `begin` is below `end`.
struct SeenKeys {
  int64_t block_slot;
  int32_t begin;
  int32_t end;

  static SeenKeys Of(TokenPlace place, const AttentionInput& input, int32_t block_start) {
    return {.block_slot = input.cache.SlotOf(place.first_slot, block_start),
            .begin = std::max(input.scoring.FirstSeen(place.position) - block_start, 0),
            .end = std::min(place.position + 1 - block_start, kKeyBlock)};
  }

  bool operator==(const SeenKeys&) const = default;
};

// Turns the dot products of the seen keys into softmax weights, and the rest into zeros. Returns
// the largest score. The sign of a largest score of zero changes no weight, as Exp(±0) is 1.
template <typename V>
REPROFARM_SIMD float Weigh(SeenKeys seen, Scoring scoring, float* block) {
  for (int j = 0; j < kKeyBlock; ++j) block[j] = scoring.Score(block[j]);
  std::array<float, kKeyBlock> candidates;
  for (int j = 0; j < kKeyBlock; ++j) {
    const float score = Larger(NegativeInfinity(), block[j]);
    candidates[j] = j >= seen.begin && j < seen.end ? score : NegativeInfinity();
  }
  const float max = Largest<V, kKeyBlock>(candidates.data());
  for (int j = 0; j < kKeyBlock; ++j) {
    const bool is_seen = j >= seen.begin && j < seen.end;
    const float shifted = block[j] - max;
    const float weight = Exp(is_seen ? shifted : 0.0F);  // An underflow would be slow.
    block[j] = is_seen ? weight : 0.0F;
  }
  return max;
}

// A query's softmax over the blocks so far, not yet divided by its `weight`.
struct RunningSoftmax {
  TokenPlace place;
  float max;
  float weight;
  float* sum;  // Points into the output.
};

// Merges one key block into the running softmax of `count` queries that see the same keys of it.
template <typename V>
REPROFARM_SIMD void AttendBlock(const AttentionInput& input, int64_t key_head, SeenKeys seen,
                                const QueryRow* queries, RunningSoftmax* running, int64_t count) {
  const int64_t size = input.heads.size;
  alignas(kCacheLine) std::array<QueryRow, QueryRange::kMaxCount> weights;
  alignas(kCacheLine) std::array<QueryRow, QueryRange::kMaxCount> sums;
  std::array<float, QueryRange::kMaxCount> maxima;
  Combine<V>({.factors = queries,
              .begin = 0,
              .end = size,
              .rows = input.CachedKey(key_head, seen.block_slot),
              .stride = kKeyBlock,
              .width = kKeyBlock,
              .out = weights.data()},
             count);
  for (int64_t q = 0; q < count; ++q) maxima[q] = Weigh<V>(seen, input.scoring, weights[q].data());
  Combine<V>({.factors = weights.data(),
              .begin = seen.begin,
              .end = seen.end,
              .rows = input.CachedValue(key_head, seen.block_slot),
              .stride = input.heads.PaddedSize(),
              .width = size,
              .out = sums.data()},
             count);
  for (int64_t q = 0; q < count; ++q) {
    RunningSoftmax& softmax = running[q];
    const SoftmaxMerge merge = SoftmaxMerge::Of(softmax.max, maxima[q]);
    softmax.max = merge.max;
    softmax.weight = merge.Apply(softmax.weight, SumNeighbours<V, kKeyBlock>(weights[q].data()));
    for (int64_t d = 0; d < size; ++d) softmax.sum[d] = merge.Apply(softmax.sum[d], sums[q][d]);
  }
}

template <typename V>
REPROFARM_SIMD void Attend(const AttentionInput& input, const QueryRange& range,
                           const Matrix& out) {
  const int64_t size = input.heads.size;
  const int64_t group = input.heads.queries / input.heads.keys;
  alignas(kCacheLine) std::array<QueryRow, QueryRange::kMaxCount> queries;
  std::array<RunningSoftmax, QueryRange::kMaxCount> running;
  int32_t first_seen = INT32_MAX;
  int32_t last_position = 0;
  for (int64_t q = 0; q < range.count; ++q) {
    const int64_t row = (range.first + q) / group;
    const int64_t head = (range.key_head * group) + ((range.first + q) % group);
    std::copy_n(input.Head(row, head), size, queries[q].begin());
    running[q] = {.place = input.places[row],
                  .max = input.FirstMax(head),
                  .weight = input.FirstWeight(),
                  .sum = out.Row(row) + (head * size)};
    std::fill_n(running[q].sum, size, 0.0F);
    first_seen = std::min(first_seen, input.scoring.FirstSeen(running[q].place.position));
    last_position = std::max(last_position, running[q].place.position);
  }

  for (int32_t start = first_seen / kKeyBlock * kKeyBlock; start <= last_position;
       start += kKeyBlock) {
    for (int64_t q = 0, next = 0; q < range.count; q = next) {
      const SeenKeys seen = SeenKeys::Of(running[q].place, input, start);
      while (next < range.count && SeenKeys::Of(running[next].place, input, start) == seen) {
        ++next;
      }
      if (seen.begin >= seen.end) continue;
      AttendBlock<V>(input, range.key_head, seen, &queries[q], &running[q], next - q);
    }
  }

  for (int64_t q = 0; q < range.count; ++q) {
    const RunningSoftmax softmax = running[q];
    for (int64_t d = 0; d < size; ++d) softmax.sum[d] = Canonical(softmax.sum[d] / softmax.weight);
  }
}

}  // namespace reprofarm::simd
