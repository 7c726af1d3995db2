// What the `integer` kernels share: finding a work item's tile, and turning its accumulators into
// y.
//
// Each of a tile's warps has 16 columns of y and all of the tile's rows. Of each group of
// eight rows, a thread has two neighbouring rows and two neighbouring columns.
#pragma once

#include "kernels/cuda/integer/gemm.h"
#include "kernels/cuda/ordered/common.cuh"

namespace reprofarm::cuda {

// Tiles are numbered column by column within bands of this many row tiles, so that the tiles in
// flight share both operands in L2.
inline constexpr int kBandTiles = 16;

struct TileItem {
  int first_group;
  int groups;  // The groups of eight rows that exist in x; fewer at its edge.
  int first_column;
  int first_stage;
  int end_stage;
  int split;
  int shared_tile;  // The tile's index among the split tiles, or -1 if it is not split.
};

template <int kGroups, int kHalves>
__device__ __forceinline__ TileItem FindItem(const IntegerJob& job, int index) {
  const int stages = static_cast<int>(job.w.stages);
  TileItem item{.end_stage = stages, .shared_tile = -1};
  if (index >= job.whole_tiles && job.splits > 1) {
    item.split = (index - job.whole_tiles) % job.splits;
    item.shared_tile = (index - job.whole_tiles) / job.splits;
    item.first_stage = item.split * stages / job.splits;
    item.end_stage = (item.split + 1) * stages / job.splits;
    index = job.whole_tiles + item.shared_tile;
  }
  const int tile = job.first_tile + index;
  const int band_top = tile / (kBandTiles * job.column_tiles) * kBandTiles;
  const int band_height = min(kBandTiles, job.row_tiles - band_top);
  const int in_band = tile - band_top * job.column_tiles;
  item.first_group = (band_top + in_band % band_height) * kGroups;
  item.groups = min(kGroups, static_cast<int>(job.x.groups) - item.first_group);
  item.first_column = in_band / band_height * kHalves * kHalfColumns;
  return item;
}

// A thread's outputs: rows Row(0) to Row(kRows - 1), in columns n and n + 1.
template <int kGroups>
struct ThreadOutputs {
  static constexpr int kRows = 2 * kGroups;

  __device__ ThreadOutputs(const Matrix& y, const TileItem& item)
      : m(item.first_group * kAtomRows + threadIdx.x % 4 * 2),
        n(item.first_column + threadIdx.x / 4 * 2),
        rows_left(static_cast<int>(y.rows) - m) {}

  __device__ static constexpr int RowOffset(int i) { return i / 2 * kAtomRows + i % 2; }
  __device__ int Row(int i) const { return m + RowOffset(i); }
  __device__ bool HasRow(int i) const { return RowOffset(i) < rows_left; }

  int m;
  int n;
  int rows_left;
};

// A thread's four results of one tensor instruction, for one group of rows.
using Fragment = int32_t[4];
__device__ constexpr int PlaceInFragment(int row, int column) { return 2 * column + row % 2; }

template <int kGroups>
using WideSums = int64_t[2 * kGroups][2];

template <int kGroups, int kAccumulators>
__device__ __forceinline__ void PlantFlip(const SelfCheck& check, const ThreadOutputs<kGroups>& own,
                                          Fragment (&accumulators)[kAccumulators][kGroups]) {
  const int chosen = check.flip_bit / 32 % kAccumulators;
#pragma unroll
  for (int i = 0; i < own.kRows; ++i) {
#pragma unroll
    for (int column = 0; column < 2; ++column) {
      const bool is_hit = own.Row(i) == check.flip_m && own.n + column == check.flip_n;
#pragma unroll
      for (int a = 0; a < kAccumulators; ++a) {
        if (is_hit && a == chosen)
          accumulators[a][i / 2][PlaceInFragment(i, column)] ^= 1 << (check.flip_bit % 32);
      }
    }
  }
}

// Combines the accumulators into 64-bit sums. With six accumulators, each pair of digits has its
// own, those of w's low digit first. With four, pairs with the same power of 256 share one.
template <int kGroups, int kAccumulators>
__device__ __forceinline__ void JoinDigits(const Fragment (&accumulators)[kAccumulators][kGroups],
                                           WideSums<kGroups>& sums) {
#pragma unroll
  for (int i = 0; i < 2 * kGroups; ++i) {
#pragma unroll
    for (int column = 0; column < 2; ++column) {
      int32_t by_weight[4] = {};
#pragma unroll
      for (int a = 0; a < kAccumulators; ++a) {
        by_weight[kAccumulators == 4 ? a : a / kActivationDigits + a % kActivationDigits] +=
            accumulators[a][i / 2][PlaceInFragment(i, column)];
      }
      sums[i][column] = by_weight[0] + int64_t{by_weight[1]} * (1 << 8) +
                        int64_t{by_weight[2]} * (1 << 16) + int64_t{by_weight[3]} * (1 << 24);
    }
  }
}

// Stores this warp's sums for one part of a split tile. The warp that arrives last adds the other
// parts' sums to its own and returns true. No warp waits for another.
template <int kGroups>
__device__ __forceinline__ bool CombineSplits(const IntegerJob& job, const TileItem& item,
                                              const ThreadOutputs<kGroups>& own,
                                              WideSums<kGroups>& sums) {
  const auto pair_of = [&](int split, int i) {
    int64_t* part = job.parts + int64_t{item.shared_tile * job.splits + split} * job.part_size;
    return reinterpret_cast<longlong2*>(part) + i * (2 * kHalfWarps * kWarpSize) + threadIdx.x;
  };
#pragma unroll
  for (int i = 0; i < own.kRows; ++i) {
    if (own.HasRow(i)) *pair_of(item.split, i) = {sums[i][0], sums[i][1]};
  }
  __threadfence();
  __syncwarp();
  int* arrivals = &job.arrivals[item.shared_tile * 2 * kHalfWarps + threadIdx.x / kWarpSize];
  const bool is_first_lane = threadIdx.x % kWarpSize == 0;
  const int before = is_first_lane ? atomicAdd(arrivals, 1) : 0;
  if (__shfl_sync(kAllLanes, before, 0) != job.splits - 1) return false;
  __threadfence();
  if (is_first_lane) *arrivals = 0;
#pragma unroll(kGroups < kMaxTileGroups ? 2 : 1)
  for (int other = 0; other < job.splits - 1; ++other) {
#pragma unroll
    for (int i = 0; i < own.kRows; ++i) {
      const longlong2* from = pair_of(other < item.split ? other : other + 1, i);
      const longlong2 pair = own.HasRow(i) ? __ldcg(from) : longlong2{};
      sums[i][0] += pair.x;
      sums[i][1] += pair.y;
    }
  }
  return true;
}

// Adds this warp's sums to the self-check. Columns beyond N have zero weights, and add nothing.
template <int kGroups>
__device__ __forceinline__ void AddToResiduals(const ThreadOutputs<kGroups>& own,
                                               const WideSums<kGroups>& sums, uint64_t* residuals) {
  const uint64_t factors[2] = {CheckFactor(own.n), CheckFactor(own.n + 1)};
#pragma unroll
  for (int i = 0; i < own.kRows; ++i) {
    uint64_t share = factors[0] * sums[i][0] + factors[1] * sums[i][1];
#pragma unroll
    for (int distance = 4; distance < kWarpSize; distance *= 2) {
      share += __shfl_xor_sync(kAllLanes, share, distance);
    }
    if (threadIdx.x % kWarpSize < 4 && own.HasRow(i)) AtomicAdd(&residuals[own.Row(i)], share);
  }
}

// The exponents of a thread's rows and columns. Those past the edge of y repeat the last one.
template <int kGroups>
struct Exponents {
  __device__ Exponents(const IntegerJob& job, const ThreadOutputs<kGroups>& own) {
    const Matrix& y = job.product.y;
#pragma unroll
    for (int i = 0; i < own.kRows; ++i) {
      of_row[i] = job.x.exponents[min(own.Row(i), static_cast<int>(y.rows) - 1)];
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      of_column[i] = job.w.parts.exponents[min(own.n + i, static_cast<int>(y.columns) - 1)];
    }
  }

  __device__ bool AreOrdinary() const {
    int32_t least = of_row[0];
    int32_t most = of_row[0];
#pragma unroll
    for (const int32_t exponent : of_row) {
      least = min(least, exponent);
      most = max(most, exponent);
    }
    return IsOrdinaryExponent(least + min(of_column[0], of_column[1])) &&
           IsOrdinaryExponent(most + max(of_column[0], of_column[1]));
  }

  int32_t of_row[2 * kGroups];
  int32_t of_column[2];
};

template <int kGroups>
__device__ __forceinline__ void RoundSums(const Product& product, const ThreadOutputs<kGroups>& own,
                                          const Exponents<kGroups>& exponents,
                                          const WideSums<kGroups>& sums, float2 (&y)[2 * kGroups]) {
  const auto round_with = [&](auto round) {
#pragma unroll
    for (int i = 0; i < own.kRows; ++i) {
      y[i] = {round(sums[i][0], exponents.of_row[i] + exponents.of_column[0]),
              round(sums[i][1], exponents.of_row[i] + exponents.of_column[1])};
    }
  };
  if (exponents.AreOrdinary()) {
    round_with([](int64_t sum, int32_t exponent) { return RoundOrdinarySum(sum, exponent); });
  } else {
    round_with([](int64_t sum, int32_t exponent) { return RoundSum(sum, exponent); });
  }
  if (product.bias == nullptr) return;
  const int64_t next = min(int64_t{own.n} + 1, product.y.columns - 1);
#pragma unroll
  for (float2& pair : y) pair = {product.Finish(pair.x, own.n), product.Finish(pair.y, next)};
}

// Stores y and applies `then`. The cases that decoders use most have unrolled paths of their own.
// The others share one loop, to keep the code small.
template <int kGroups>
__device__ __forceinline__ void StorePairs(const Product& product,
                                           const ThreadOutputs<kGroups>& own,
                                           float2 (&y)[2 * kGroups]) {
  using enum Elementwise::Kind;
  const Elementwise& then = product.then;
  const auto for_each_row = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < own.kRows; ++i) {
      if (own.HasRow(i)) visit(i);
    }
  };
  const auto pair_of = [&](const Matrix& matrix, int i) -> float2& {
    return *reinterpret_cast<float2*>(matrix.Row(own.Row(i)) + own.n);
  };
  if (then.kind == kNone && HasAlignedRows(product.y)) {
    for_each_row([&](int i) { pair_of(product.y, i) = y[i]; });
  } else if (then.kind == kAdd && product.y_is_scratch && HasAlignedRows(then.out)) {
    float2 before[2 * kGroups];
    for_each_row([&](int i) { before[i] = pair_of(then.out, i); });
    for_each_row([&](int i) {
      pair_of(then.out, i) = {Canonical(before[i].x + y[i].x), Canonical(before[i].y + y[i].y)};
    });
  } else if (then.kind == kGate && product.y_is_scratch && then.activation == Activation::kSilu) {
    constexpr Elementwise kGatedSilu{.kind = kGate, .activation = Activation::kSilu};
    for_each_row(
        [&](int i) { kGatedSilu.Apply(y[i].x, y[i].y, then.out.Row(own.Row(i))[own.n / 2]); });
  } else {
#pragma unroll 1
    for (int i = 0; i < own.kRows && own.HasRow(i); ++i) {
#pragma unroll 1
      for (int64_t n = own.n; n < min(int64_t{own.n} + 2, product.y.columns); ++n) {
        StoreOne(product, own.Row(i), n, n == own.n ? y[0].x : y[0].y, y[0].y);
      }
#pragma unroll
      for (int later = 1; later < own.kRows; ++later) y[later - 1] = y[later];
    }
  }
}

// Checks, rounds and stores an item. The tile's warps, which come first in the block, all call it.
template <int kGroups, int kAccumulators>
__device__ __forceinline__ void FinishItem(const IntegerJob& job, const TileItem& item,
                                           Fragment (&accumulators)[kAccumulators][kGroups]) {
  const Product& product = job.product;
  const ThreadOutputs<kGroups> own(product.y, item);
  if (product.check.flip_m != SelfCheck::kNoFlip && item.split == 0) {
    PlantFlip(product.check, own, accumulators);
  }
  WideSums<kGroups> sums;
  JoinDigits(accumulators, sums);
  const Exponents<kGroups> exponents(job, own);
  if (item.shared_tile >= 0 && !CombineSplits(job, item, own, sums)) return;
  if (product.check.residuals != nullptr) AddToResiduals(own, sums, product.check.residuals);
  if (own.n >= product.y.columns) return;
  float2 y[2 * kGroups];
  RoundSums(product, own, exponents, sums, y);
  StorePairs(product, own, y);
}

}  // namespace reprofarm::cuda
