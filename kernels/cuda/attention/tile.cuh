// One warp takes a few queries that share a key head through one block of keys, as two small matrix
// products. Keys and values come straight from global memory, so warps never wait for each other.
//
// Each half of the warp takes every other query. For each of its queries, a lane holds four
// adjacent scores, and four adjacent output sums in each run of 64 elements of the head.
#pragma once

#include "kernels/attention.h"
#include "kernels/cuda/ptx/warp.cuh"

namespace reprofarm::cuda {

inline constexpr int kHalfWarp = kWarpSize / 2;
inline constexpr int kRunLength = 4 * kHalfWarp;
static_assert(kKeyBlock == kRunLength);

// The queries of one key head are numbered by row first, and then by query head.
struct QueryId {
  int64_t row;
  int64_t head;

  __device__ static QueryId Of(const Heads& heads, int key_head, int query) {
    const int group = static_cast<int>(heads.queries) / static_cast<int>(heads.keys);
    return {query / group, key_head * group + query % group};
  }
};

// A lane handles kLaneQueries queries, and keeps kLoads 16-byte reads in flight. A head has at most
// kRuns runs of 64 elements.
template <int kLaneQueries, int kRuns, int kLoads>
class QueryTile {
 public:
  static constexpr int kQueries = 2 * kLaneQueries;
  static constexpr int kAbsent = -1;  // The position of a query that sees nothing.

  // The padding keeps the rows of the two halves in different banks.
  struct alignas(16) Shared {
    float queries[kQueries][kRuns * kRunLength + 4];
    float weights[kQueries][kKeyBlock + 4];
  };

  // A lane's share of softmax-weighted sums that are not yet divided by their weights.
  struct Partial {
    float max[kLaneQueries];
    float weight[kLaneQueries];
    float sums[kLaneQueries][4 * kRuns];
  };

  using Positions = int[kLaneQueries];

  // These map this lane's q-th query to its index in the tile, and its i-th sum to a head element.
  __device__ static int Query(int q) { return 2 * q + threadIdx.x % kWarpSize / kHalfWarp; }
  __device__ static int Element(int i) { return i / 4 * kRunLength + Column() * 4 + i % 4; }

  // Loads `count` queries from `first` on into shared memory. Unused rows repeat the last query.
  __device__ QueryTile(const AttentionInput& input, int key_head, int first, int count,
                       Shared& shared)
      : input_(input),
        key_head_(key_head),
        size_(static_cast<int>(input.heads.size)),
        shared_(shared) {
    constexpr int kLaneElements = kRuns * kRunLength / kWarpSize;
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll 4
    for (int q = 0; q < kQueries; ++q) {
      const QueryId id = QueryId::Of(input.heads, key_head, first + min(q, count - 1));
      const float* query = input.Head(id.row, id.head);
#pragma unroll
      for (int i = 0; i < kLaneElements; ++i) {
        shared.queries[q][i * kWarpSize + lane] = query[min(i * kWarpSize + lane, size_ - 1)];
      }
    }
  }

  // Attends to the key block at position `start` of the sequence at `first_slot`. No query sees the
  // block's keys from index `end` on. With `sees_all`, each query whose result is used sees them
  // all.
  __device__ __forceinline__ void Attend(int first_slot, int start, int end, bool sees_all,
                                         const Positions& positions, Partial& block) {
    const int slot = input_.cache.SlotOf(first_slot, start);
    __syncwarp();
    float dots[kLaneQueries][4] = {};
    Score(input_.CachedKey(key_head_, slot), dots);
#pragma unroll
    for (int q = 0; q < kLaneQueries; ++q) Weigh(q, positions[q] - start, dots[q], block);
    __syncwarp();
    const float* values = input_.CachedValue(key_head_, slot);
    if (sees_all) {
      Combine(values, kKeyBlock, block, [](int, int) { return true; });
    } else {
      Combine(values, end, block, [&](int q, int j) { return Sees(positions[q] - start - j); });
    }
  }

 private:
  __device__ static int Column() { return threadIdx.x % kHalfWarp; }
  __device__ static float4 ReadFour(const float* from) {
    return *reinterpret_cast<const float4*>(from);
  }

  __device__ static __forceinline__ void AddScaled(float factor, float4 four, float* sums) {
    sums[0] = Fma(factor, four.x, sums[0]);
    sums[1] = Fma(factor, four.y, sums[1]);
    sums[2] = Fma(factor, four.z, sums[2]);
    sums[3] = Fma(factor, four.w, sums[3]);
  }

  // Without this barrier the compiler moves each load down to its use, and leaves few in flight.
  __device__ static void EndLoads() {
    if constexpr (kLoads > 8) __syncwarp();
  }

  // Whether a query sees the key that lies `distance` positions before it.
  __device__ bool Sees(int distance) const {
    const unsigned window = input_.scoring.window == 0 ? kSignBit : input_.scoring.window;
    return static_cast<unsigned>(distance) < window;
  }

  __device__ __forceinline__ void Score(const float* keys, float (&dots)[kLaneQueries][4]) const {
    keys += Column() * 4;
    int d = 0;
#pragma unroll 1
    for (; d + kLoads <= size_; d += kLoads, keys += kLoads * kKeyBlock) {
      float4 rows[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i) rows[i] = ReadFour(keys + i * kKeyBlock);
      EndLoads();
#pragma unroll
      for (int i = 0; i < kLoads; i += 4) {
#pragma unroll
        for (int q = 0; q < kLaneQueries; ++q) {
          const float4 query = ReadFour(&shared_.queries[Query(q)][d + i]);
          AddScaled(query.x, rows[i], dots[q]);
          AddScaled(query.y, rows[i + 1], dots[q]);
          AddScaled(query.z, rows[i + 2], dots[q]);
          AddScaled(query.w, rows[i + 3], dots[q]);
        }
      }
    }
#pragma unroll 2
    for (; d < size_; ++d, keys += kKeyBlock) {
      const float4 row = ReadFour(keys);
#pragma unroll
      for (int q = 0; q < kLaneQueries; ++q) AddScaled(shared_.queries[Query(q)][d], row, dots[q]);
    }
  }

  // Turns query q's dot products into softmax weights. `offset` is its position in the block.
  __device__ __forceinline__ void Weigh(int q, int offset, float (&dots)[4], Partial& block) {
    const int distance = offset - Column() * 4;
    float max = NegativeInfinity();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      dots[i] = input_.scoring.Score(dots[i]);
      if (Sees(distance - i)) max = Larger(max, dots[i]);
    }
    block.max[q] = WarpMax<kHalfWarp>(max);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float weight = Exp(dots[i] - block.max[q]);
      dots[i] = Sees(distance - i) ? weight : 0.0F;
    }
    block.weight[q] = WarpSum<kHalfWarp>((dots[0] + dots[1]) + (dots[2] + dots[3]));
    *reinterpret_cast<float4*>(&shared_.weights[Query(q)][Column() * 4]) = {dots[0], dots[1],
                                                                            dots[2], dots[3]};
  }

  // Sums the weighted values. Elements past the head's size repeat others, and are never stored.
  template <typename Counts>
  __device__ __forceinline__ void Combine(const float* values, int end, Partial& block,
                                          Counts counts) const {
    constexpr int kKeys = kLoads / kRuns < 4 ? 4 : kLoads / kRuns;
    const int stride = static_cast<int>(input_.heads.PaddedSize());
#pragma unroll
    for (int i = 0; i < kLaneQueries * 4 * kRuns; ++i)
      block.sums[i / (4 * kRuns)][i % (4 * kRuns)] = 0.0F;
#pragma unroll 1
    for (int first = 0; first < end; first += kKeys, values += kKeys * stride) {
      float4 rows[kKeys][kRuns];
#pragma unroll
      for (int i = 0; i < kKeys * kRuns; ++i) {
        rows[i / kRuns][i % kRuns] =
            ReadFour(values + i / kRuns * stride + min(Element(i % kRuns * 4), stride - 4));
      }
      EndLoads();
#pragma unroll
      for (int j = 0; j < kKeys; j += 4) {
#pragma unroll
        for (int q = 0; q < kLaneQueries; ++q) {
          const float4 four = ReadFour(&shared_.weights[Query(q)][first + j]);
          const float weights[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
          for (int i = 0; i < 4 * kRuns; ++i) {
            if (counts(q, first + j + i / kRuns)) {
              AddScaled(weights[i / kRuns], rows[j + i / kRuns][i % kRuns],
                        &block.sums[q][i % kRuns * 4]);
            }
          }
        }
      }
    }
  }

  const AttentionInput& input_;
  int key_head_;
  int size_;
  Shared& shared_;
};

}  // namespace reprofarm::cuda
