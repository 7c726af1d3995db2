// What the kernels of `block` attention share: a lane's queries, and their softmax over a key
// block.
//
// A warp has kHalves times eight queries of one key head, as the rows of the tensor cores' operand.
// Four neighbouring lanes share a query. Of each run of eight keys, or of eight outputs, a lane has
// a Sums: two neighbours for its query of the first half, and the same for that of the second.
#pragma once

#include "kernels/cuda/block/rounding.cuh"
#include "kernels/cuda/ptx/mma.cuh"

namespace reprofarm::cuda {

inline constexpr int kQuad = 4;
inline constexpr int kKeyRuns = kBlockKeys / 8;
inline constexpr int kKeySteps = kBlockKeys / 16;
inline constexpr int kStripRuns = kStripDepth / 8;

// The scales of one key block, in shared memory.
struct KeyBlockScales {
  float keys[kBlockKeys];
  float values[kBlockKeys];
};

// The first byte of the key block that starts at `row` of keys or values.
__device__ __forceinline__ const std::byte* KeyBlockAt(const Tensor& tensor, int64_t row) {
  return static_cast<const std::byte*>(tensor.data) + row * tensor.layout.padded_columns * 2;
}

// Neighbouring rows of a pass that belong to one sequence, and the key blocks that any of them
// sees.
struct RowRun {
  int begin;
  int end;
  int first_slot;
  int first_block;
  int end_block;

  // A whole warp finds the run that starts at row `begin` and ends by row `limit`.
  __device__ static RowRun From(const AttentionInput& input, int begin, int limit) {
    const int lane = threadIdx.x % kWarpSize;
    RowRun run{.begin = begin, .end = begin, .first_slot = input.places[begin].first_slot};
    int lowest = INT32_MAX;
    int highest = 0;
    for (int count = kWarpSize; count == kWarpSize; run.end += count) {
      const TokenPlace place = input.places[min(run.end + lane, limit - 1)];
      const bool is_outside = run.end + lane >= limit || place.first_slot != run.first_slot;
      count = __clz(__brev(__ballot_sync(kAllLanes, is_outside)));
      if (lane < count)
        lowest = min(lowest, place.position), highest = max(highest, place.position);
    }
    run.first_block = input.scoring.FirstSeen(-WarpMax(-lowest)) / kBlockKeys;
    run.end_block = WarpMax(highest) / kBlockKeys + 1;
    return run;
  }
};

struct Query {
  static constexpr int kAbsent = -1;

  int row = kAbsent;  // Of the pass.
  int head = 0;
  int position = 0;
  float factor = 0;
  BlockSoftmax softmax;
};

// Rounds the query with this index among those of a key head, which are counted by row and then by
// head, into `strip_row` of strips that are `strip_bytes` apart, if those are not null. One from
// `end` on is absent.
template <int kStrips>
__device__ __forceinline__ Query RoundQuery(const AttentionInput& input, int key_head, int index,
                                            int end, std::byte* strips, int strip_bytes,
                                            int strip_row) {
  constexpr int kChunks = kStrips * kRowChunks / kQuad;
  const int group = static_cast<int>(input.heads.queries) / static_cast<int>(input.heads.keys);
  Query query;
  if (index < end) {
    query.row = index / group;
    query.head = key_head * group + index % group;
    query.position = input.places[query.row].position;
    query.softmax = input.FirstSoftmax(query.head);
  }
  const auto chunk_of = [](int i) { return i * kQuad + static_cast<int>(threadIdx.x % kQuad); };
  Chunk chunks[kChunks];
#pragma unroll
  for (int i = 0; i < kChunks; ++i) {
    const int column = chunk_of(i) * kChunkElements;
    LoadChunk(input.Head(query.row, query.head) + column,
              index < end ? input.heads.size - column : 0, chunks[i]);
  }
  const Rounding rounding = RoundingByNorm<kQuad>(chunks);
#pragma unroll
  for (int i = 0; i < kChunks && strips != nullptr; ++i) {
    *reinterpret_cast<uint4*>(strips + chunk_of(i) / kRowChunks * strip_bytes +
                              OffsetInStrip(strip_row, chunk_of(i) % kRowChunks)) =
        RoundChunk(rounding, chunks[i]);
  }
  query.factor = input.scoring.QueryFactor(rounding.scale);
  return query;
}

// The keys of a block that a query sees, counted from this lane's first key.
struct SeenKeys {
  SeenKeys() = default;
  __device__ SeenKeys(const Query& query, const Scoring& scoring, const RowRun& run, int start) {
    const int first = max(scoring.FirstSeen(query.position) - start, 0);
    const bool is_in_run = query.row >= run.begin && query.row < run.end;
    count = is_in_run ? max(min(query.position + 1 - start, kBlockKeys) - first, 0) : 0;
    begin = first - threadIdx.x % kQuad * 2;
  }

  __device__ bool Has(int run, int i) const {
    return static_cast<unsigned>(run * 8 + i % 2 - begin) < static_cast<unsigned>(count);
  }

  int begin;
  int count;
};

// Few models have a cap, so this is kept out of line.
static __device__ __noinline__ float CapScore(Scoring scoring, float score) {
  return scoring.CapInBase2(score);
}

// Calls `visit` with the run and the index in a Sums of each of the lane's keys, in ascending
// order.
template <int kHalves, typename Visit>
__device__ __forceinline__ void ForEachKey(Visit visit) {
#pragma unroll
  for (int run = 0; run < kKeyRuns; ++run) {
#pragma unroll
    for (int i = 0; i < 2 * kHalves; ++i) visit(run, i);
  }
}

__device__ __forceinline__ float ScaleOfKey(const float* scales, int run, int i) {
  const float2 pair = reinterpret_cast<const float2*>(scales)[run * kQuad + threadIdx.x % kQuad];
  return i % 2 == 0 ? pair.x : pair.y;
}

// Turns the exact dot products with the key block at position `start` into rounded weights, as the
// tensor cores' operand for each 16 keys. It overwrites `terms`, and calls `nearly_done` when only
// the rounding is left.
template <bool kMayCap, int kHalves, typename NearlyDone>
__device__ __forceinline__ void WeighKeyBlock(
    const Scoring& scoring, const RowRun& run, int start, const KeyBlockScales& scales,
    const Query (&queries)[kHalves], Sums (&terms)[kKeyRuns], uint32_t (&weights)[kKeySteps][4],
    KeyBlockSummary (&summaries)[kHalves], NearlyDone nearly_done) {
  SeenKeys seen[kHalves];
  bool sees_all = true;
#pragma unroll
  for (int h = 0; h < kHalves; ++h) {
    seen[h] = SeenKeys(queries[h], scoring, run, start);
    sees_all = sees_all && seen[h].count == kBlockKeys;
  }
  sees_all = __all_sync(kAllLanes, sees_all);

  ForEachKey<kHalves>([&](int r, int i) {
    terms[r][i] = (terms[r][i] * ScaleOfKey(scales.keys, r, i)) * queries[i / 2].factor;
  });
  if (kMayCap && scoring.cap != 0) {
    ForEachKey<kHalves>([&](int r, int i) { terms[r][i] = CapScore(scoring, terms[r][i]); });
  }
  if (!sees_all) {
    ForEachKey<kHalves>([&](int r, int i) {
      terms[r][i] = seen[i / 2].Has(r, i) ? terms[r][i] : NegativeInfinity();
    });
  }
  Sums largest = {NegativeInfinity(), NegativeInfinity(), NegativeInfinity(), NegativeInfinity()};
  ForEachKey<kHalves>([&](int r, int i) { largest[i] = fmaxf(largest[i], terms[r][i]); });
#pragma unroll
  for (int h = 0; h < kHalves; ++h) {
    summaries[h].top = ceilf(WarpReduce<kQuad>(fmaxf(largest[2 * h], largest[2 * h + 1]),
                                               [](float a, float b) { return fmaxf(a, b); }));
  }
  ForEachKey<kHalves>(
      [&](int r, int i) { terms[r][i] = CubicExp2(terms[r][i] - summaries[i / 2].top); });

  // Each element of these is one of the kWeightLanes partial sums.
  Sums plain = {};
  Sums scaled = {};
  const auto add = [&](int r, int i, float weight, float value_scale) {
    plain[i] += weight;
    scaled[i] += terms[r][i] = weight * value_scale;
  };
  if (sees_all) {
    ForEachKey<kHalves>(
        [&](int r, int i) { add(r, i, terms[r][i], ScaleOfKey(scales.values, r, i)); });
  } else {
    ForEachKey<kHalves>([&](int r, int i) {
      const bool is_seen = seen[i / 2].Has(r, i);
      const float value_scale = ScaleOfKey(scales.values, r, i);
      add(r, i, is_seen ? terms[r][i] : 0.0F, is_seen ? value_scale : 0.0F);
    });
  }

  nearly_done();
#pragma unroll
  for (int h = 0; h < kHalves; ++h) {
    const float weight = WarpSum<kQuad>(plain[2 * h] + plain[2 * h + 1]);
    // If this is not finite, the query's outputs are NaN whatever its weights are.
    const Rounding rounding = WeightRounding(WarpSum<kQuad>(scaled[2 * h] + scaled[2 * h + 1]));
    const bool is_sound = seen[h].count == 0 || IsFinite(summaries[h].top);
    summaries[h].weight = is_sound ? weight : FloatFromBits(kCanonicalNanBits);
    summaries[h].scale = rounding.scale;
#pragma unroll
    for (int r = 0; r < kKeyRuns; ++r) {
      weights[r / 2][r % 2 * 2 + h] = RoundPair(rounding, terms[r][2 * h], terms[r][2 * h + 1]);
      if (kHalves == 1) weights[r / 2][r % 2 * 2 + 1] = 0;
    }
  }
}

// The totals of a lane's two queries, for each strip of a head.
template <int kStrips>
struct QueryTotals {
  // Scales the totals for a further key block. Once a query has seen its top score, they stay as
  // they are.
  __device__ void BeginBlock(Query (&queries)[2], const KeyBlockSummary (&summaries)[2]) {
    const BlockSoftmax::Step steps[2] = {queries[0].softmax.Add(summaries[0]),
                                         queries[1].softmax.Add(summaries[1])};
    factors[0] = steps[0].block_factor;
    factors[1] = steps[1].block_factor;
    if (__all_sync(kAllLanes, steps[0].running_factor == 1 && steps[1].running_factor == 1)) return;
#pragma unroll
    for (int i = 0; i < 4 * kStrips * kStripRuns; ++i)
      totals[i / 4][i % 4] *= steps[i % 4 / 2].running_factor;
  }

  __device__ void Add(int strip, const Sums (&sums)[kStripRuns]) {
#pragma unroll
    for (int i = 0; i < 4 * kStripRuns; ++i) {
      float& total = totals[strip * kStripRuns + i / 4][i % 4];
      total = Fma(sums[i / 4][i % 4], factors[i % 4 / 2], total);
    }
  }

  // The totals are those of a head's strips from `first_strip` on.
  __device__ void Store(const Query (&queries)[2], int size, const Matrix& out,
                        int first_strip = 0) const {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      if (queries[h].row == Query::kAbsent) continue;
      const float inverse_weight = 1 / queries[h].softmax.weight;
      float* outputs = out.Row(queries[h].row) + int64_t{queries[h].head} * size;
#pragma unroll
      for (int run = 0; run < kStrips * kStripRuns; ++run) {
        const int column = first_strip * kStripDepth + run * 8 + threadIdx.x % kQuad * 2;
        if (column >= size) break;
        *reinterpret_cast<float2*>(outputs + column) = {
            BlockSoftmax::Finish(totals[run][2 * h], inverse_weight),
            BlockSoftmax::Finish(totals[run][2 * h + 1], inverse_weight)};
      }
    }
  }

  Sums totals[kStrips * kStripRuns] = {};
  float factors[2];
};

// The queries that a block of threads takes from one key head. The last tiles have the most keys to
// see, so they go first. The grid is (tile, key head), with the key head changing fastest.
struct QueryTile {
  __device__ QueryTile(const AttentionInput& input, int size) {
    const int key_heads = static_cast<int>(input.heads.keys);
    const int group = static_cast<int>(input.heads.queries) / key_heads;
    key_head = blockIdx.x % key_heads;
    first = (gridDim.x - 1 - blockIdx.x) / key_heads * size;
    end = min(first + size, static_cast<int>(input.qkv.rows) * group);
    first_row = first / group;
    end_row = (end - 1) / group + 1;
  }

  __host__ static dim3 Grid(const AttentionInput& input, int size) {
    const Heads& heads = input.heads;
    return dim3(CeilDiv(input.qkv.rows * (heads.queries / heads.keys), size) * heads.keys);
  }

  int key_head;
  int first;
  int end;
  int first_row;
  int end_row;
};

}  // namespace reprofarm::cuda
