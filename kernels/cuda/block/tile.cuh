// What the kernels of the `block` product share: finding a tile, folding its blocks and storing it.
//
// A warp holds 16 rows of a tile as runs of eight columns. Of each run a lane has a Sums: two
// neighbouring columns of the row lane / 4, and the same of the row eight further down.
#pragma once

#include "kernels/cuda/block/gemm.h"
#include "kernels/cuda/ptx/mma.cuh"
#include "kernels/cuda/ptx/warp.cuh"

namespace reprofarm::cuda {

struct Patch {
  int row;
  int column;
};

// Neighbouring patches take the same columns, so that the weights come from memory once a band.
__device__ __forceinline__ Patch FindPatch(const BlockJob& job, int index) {
  const int first_row = index / job.column_patches / job.band * job.band;
  const int rows = min(job.band, job.row_patches - first_row);
  const int in_band = index - first_row * job.column_patches;
  return {first_row + in_band % rows, in_band / rows};
}

// A tile of a product that has one matrix of weights. It starts at row m of x and column n of y.
struct DenseTile {
  static constexpr bool kHasExperts = false;

  __device__ static int Count(const BlockJob& job) { return job.row_patches * job.column_patches; }

  // `rank` is that of this block in its cluster.
  __device__ static DenseTile Find(const BlockJob& job, int index, int rows, int columns,
                                   int cluster_blocks = 1, int rank = 0) {
    const Patch patch = FindPatch(job, index);
    return {(patch.row * cluster_blocks + rank) * rows, patch.column * columns};
  }

  __device__ int EndOfX(const BlockJob& job) const { return static_cast<int>(job.product.y.rows); }
  // The row of y that a row of x gives. One outside y is not stored.
  __device__ int64_t RowOfY(const BlockJob&, int row) const { return row; }
  __device__ int64_t WeightOffset(const BlockJob&) const { return 0; }
  __device__ int64_t BiasOffset(const BlockJob&) const { return 0; }

  int m;
  int n;
};

// The same for one of an ExpertTiles. An unsorted choice is one row among a group of eight.
struct GroupedTile {
  static constexpr bool kHasExperts = true;

  __device__ static int Count(const BlockJob& job) {
    return job.experts.Count() * job.column_patches;
  }

  __device__ static GroupedTile Find(const BlockJob& job, int index, int, int columns, int = 1,
                                     int = 0) {
    const ExpertTile tile = job.experts.At(index / job.column_patches);
    const int first_row = job.experts.is_sorted ? tile.first : job.experts.RowOfXAt(tile.first);
    return {first_row / kSwizzledRows * kSwizzledRows, index % job.column_patches * columns,
            first_row, tile};
  }

  __device__ int EndOfX(const BlockJob&) const { return first_row + choices.count; }
  __device__ int64_t RowOfY(const BlockJob& job, int row) const {
    if (row < first_row || row >= EndOfX(job)) return job.product.y.rows;
    return job.experts.ChoiceAt(choices.first + row - first_row);
  }
  __device__ int64_t WeightOffset(const BlockJob& job) const {
    return choices.expert * job.experts.weight_stride;
  }
  __device__ int64_t BiasOffset(const BlockJob& job) const {
    return choices.expert * job.product.y.columns;
  }

  int m;
  int n;
  int first_row;
  ExpertTile choices;
};

// A strip of the panel that has the tile's `column`. Columns beyond the last panel repeat that one.
template <typename Tile>
__device__ __forceinline__ const std::byte* PanelStrip(const BlockJob& job, const Tile& tile,
                                                       int column, int strip) {
  const int64_t panel = min(int64_t{tile.n} + column, job.product.w.rows - 1) >> kBlockPanelShift;
  return static_cast<const std::byte*>(job.product.w.data) + tile.WeightOffset(job) +
         (panel * job.x.strips + strip) * kPanelStripBytes;
}

// The scales of a block of x, in this lane's two rows of the 16 from row m on.
__device__ __forceinline__ float2 LoadBlockScales(const RoundedX& x, int block, int64_t m) {
  const float* scales = x.Scales(block);
  const int64_t row = m + threadIdx.x % kWarpSize / 4;
  return {scales[min(row, x.rows - 1)], scales[min(row + 8, x.rows - 1)]};
}

template <int kRuns>
__device__ __forceinline__ void AddBlock(const Sums (&sums)[kRuns], float2 scales,
                                         Sums (&totals)[kRuns]) {
#pragma unroll
  for (int i = 0; i < 4 * kRuns; ++i) {
    totals[i / 4][i % 4] =
        Fma(sums[i / 4][i % 4], i % 4 < 2 ? scales.x : scales.y, totals[i / 4][i % 4]);
  }
}

// Reads and writes a lane's elements of a matrix, in its two rows from column n on. With kIsWhole,
// all of their columns exist and each pair is aligned.
template <bool kIsWhole>
struct LaneElements {
  __device__ LaneElements(const Matrix& matrix, const int64_t (&m)[2], int64_t n)
      : rows{matrix.Row(m[0]) + n, matrix.Row(m[1]) + n},
        has_row{m[0] < matrix.rows, m[1] < matrix.rows},
        columns(static_cast<int>(matrix.columns - n)) {}

  template <int kRuns>
  __device__ void Load(Sums (&values)[kRuns]) const {
#pragma unroll
    for (int i = 0; i < 2 * kRuns; ++i) {
      const int column = i / 2 * 8;
      const float* from = rows[i % 2] + column;
      float2 pair = {};
      if (kIsWhole && has_row[i % 2]) pair = *reinterpret_cast<const float2*>(from);
      if (!kIsWhole && has_row[i % 2] && column < columns) pair.x = from[0];
      if (!kIsWhole && has_row[i % 2] && column + 1 < columns) pair.y = from[1];
      values[i / 2][i % 2 * 2] = pair.x;
      values[i / 2][i % 2 * 2 + 1] = pair.y;
    }
  }

  template <int kRuns>
  __device__ void Store(const Sums (&values)[kRuns]) const {
#pragma unroll
    for (int i = 0; i < 2 * kRuns; ++i) {
      const int column = i / 2 * 8;
      float* to = rows[i % 2] + column;
      const float2 pair = {Canonical(values[i / 2][i % 2 * 2]),
                           Canonical(values[i / 2][i % 2 * 2 + 1])};
      if (kIsWhole && has_row[i % 2]) *reinterpret_cast<float2*>(to) = pair;
      if (!kIsWhole && has_row[i % 2] && column < columns) to[0] = pair.x;
      if (!kIsWhole && has_row[i % 2] && column + 1 < columns) to[1] = pair.y;
    }
  }

  float* rows[2];
  bool has_row[2];
  int columns;
};

// Adds the residual stream, if there is one, and stores the results.
template <bool kIsWhole, int kRuns>
__device__ __forceinline__ void StoreRuns(const Product& product, const int64_t (&m)[2], int64_t n,
                                          Sums (&values)[kRuns]) {
  if (!product.y_is_scratch) LaneElements<kIsWhole>(product.y, m, n).Store(values);
  if (product.then.kind != Elementwise::Kind::kAdd) return;
  const LaneElements<kIsWhole> out(product.then.out, m, n);
  Sums before[kRuns];
  out.Load(before);
#pragma unroll
  for (int i = 0; i < 4 * kRuns; ++i) values[i / 4][i % 4] += before[i / 4][i % 4];
  out.Store(values);
}

// Reads the scales of the weights in a lane's two columns of each run, from a tile's `column` on.
struct WeightScales {
  template <typename Tile>
  __device__ WeightScales(const BlockJob& job, const Tile& tile, int column)
      : all(job.product.w.scales + tile.WeightOffset(job) / sizeof(float)),
        first(tile.n + column + threadIdx.x % 4 * 2),
        last_pair(static_cast<int>((job.product.y.columns - 1) / 2 * 2)) {}

  // The scales are padded to whole panels, so the last pair can be read even if N is odd.
  __device__ const float2* Address(int run) const {
    return reinterpret_cast<const float2*>(all + min(first + 8 * run, last_pair));
  }
  __device__ float2 operator[](int run) const { return __ldg(Address(run)); }

  const float* all;
  int first;
  int last_pair;
};

// A warp finishes and stores its totals: 16 of the tile's rows from `row` on, from `column` on.
// `weight_scales` is a WeightScales, or an array of what one has read.
template <typename Tile, typename Scales, int kRuns>
__device__ __forceinline__ void FinishRuns(const BlockJob& job, const Tile& tile, int row,
                                           int column, const Scales& weight_scales,
                                           Sums (&totals)[kRuns]) {
  const Product& product = job.product;
  const int64_t columns = product.y.columns;
  int64_t n = tile.n + column;
  row += tile.m;
  if (row >= tile.EndOfX(job) || n >= columns) return;
  const auto addresses = reinterpret_cast<uintptr_t>(product.y.data) |
                         reinterpret_cast<uintptr_t>(product.then.out.data);
  const bool is_whole =
      n + 8 * kRuns <= columns && columns % 2 == 0 && addresses % sizeof(float2) == 0;
  row += threadIdx.x % kWarpSize / 4;
  const int64_t m[2] = {tile.RowOfY(job, row), tile.RowOfY(job, row + 8)};
  n += threadIdx.x % 4 * 2;
#pragma unroll
  for (int run = 0; run < kRuns; ++run) {
    const float2 scales = weight_scales[run];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      totals[run][i] = Rescale(totals[run][i], i % 2 == 0 ? scales.x : scales.y);
  }
  if (product.bias != nullptr) {
#pragma unroll
    for (int i = 0; i < 2 * kRuns; ++i) {
      const float bias =
          product.bias[tile.BiasOffset(job) +
                       min(static_cast<int>(n) + i / 2 * 8 + i % 2, static_cast<int>(columns) - 1)];
      totals[i / 2][i % 2] += bias;
      totals[i / 2][i % 2 + 2] += bias;
    }
  }
  if (is_whole) {
    StoreRuns<true>(product, m, n, totals);
  } else {
    StoreRuns<false>(product, m, n, totals);
  }
}

}  // namespace reprofarm::cuda
