// One task of a `block` product. A block of a panel stays in L1 while tiles of rows pass over it.
#pragma once

#include <array>

#include "kernels/cpu/vector/elementwise.h"
#include "kernels/cpu/vector/pairs.h"

namespace reprofarm::simd {

inline constexpr int64_t kPanelPairSize = 2 * kCpuPanel;

// Sums one whole block of one row. This is bound by memory, so its weights are read as parallel
// streams.
template <typename V>
REPROFARM_SIMD void SumBlockInStreams(const int16_t* x, const int16_t* w, float* out) {
  constexpr int kVectors = kCpuPanel / V::kLanes;
  constexpr int64_t kStreamPairs = kBlockDepth / 2 / kStreams;
  constexpr int64_t kAheadPairs = kStreamAheadBytes / sizeof(int16_t) / kPanelPairSize;
  typename V::Words sums[kVectors] = {};
  for (int64_t j = 0; j < kStreamPairs; ++j) {
    // Near its end, a stream prefetches its own start in the next block.
    const int64_t ahead =
        kAheadPairs + (j + kAheadPairs < kStreamPairs ? 0 : (kStreams - 1) * kStreamPairs);
    REPROFARM_UNROLL
    for (int64_t s = 0; s < kStreams; ++s) {
      const int64_t pair = (s * kStreamPairs) + j;
      const int16_t* line = w + (pair * kPanelPairSize);
      PrefetchToL1(line + (ahead * kPanelPairSize));
      PrefetchToL1(line + (ahead * kPanelPairSize) + kCpuPanel);
      const typename V::Words factors = BroadcastPair<V>(x + (2 * pair));
      REPROFARM_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[v] += V::MultiplyPairs(factors, LoadWords<V>(line + (2 * v * V::kLanes)));
      }
    }
  }
  REPROFARM_UNROLL
  for (int v = 0; v < kVectors; ++v) Store<V>(V::ToFloats(sums[v]), out + (v * V::kLanes));
}

template <typename V>
REPROFARM_SIMD void MultiplyBlocks(const Product& product, const BlockTask& task) {
  using PanelRow = std::array<float, kCpuPanel>;
  alignas(kCacheLine) std::array<PanelRow, BlockTask::kMaxRows> totals;
  alignas(kCacheLine) std::array<PanelRow, BlockTask::kMaxRows> sums;
  std::fill_n(totals.begin(), task.rows, PanelRow{});
  const int64_t depth = product.w.layout.padded_columns;
  const auto* w = static_cast<const int16_t*>(product.w.data) + (task.first_column * depth);
  for (int64_t block = 0; block * kBlockDepth < depth; ++block) {
    const int64_t pairs = std::min<int64_t>(kBlockDepth, depth - (block * kBlockDepth)) / 2;
    const int16_t* x = task.x.Integers(block, task.first_row);
    if (task.rows == 1 && 2 * pairs == kBlockDepth) {
      SumBlockInStreams<V>(x, w, sums[0].data());
    } else {
      SumPairs<V, kBlockDepth>(
          {.factors = x,
           .operand = w,
           .operand_stride = kPanelPairSize,
           .pairs = pairs,
           .out = sums[0].data(),
           .out_stride = kCpuPanel,
           .ahead = reinterpret_cast<const std::byte*>(w + (pairs * kPanelPairSize)),
           .ahead_step = kPanelPairSize * sizeof(int16_t)},
          task.rows);
    }
    w += pairs * kPanelPairSize;
    for (int64_t row = 0; row < task.rows; ++row) {
      const float scale = task.x.Scale(block, task.first_row + row);
      for (int64_t i = 0; i < kCpuPanel; ++i)
        totals[row][i] = Fma(sums[row][i], scale, totals[row][i]);
    }
  }

  const Elementwise& then = product.then;
  const int64_t first = task.first_column;
  const int64_t columns = std::min(kCpuPanel, product.y.columns - first);
  const float* scales = product.w.scales + first;
  for (int64_t row = 0; row < task.rows; ++row) {
    float* __restrict y = product.y.Row(task.first_row + row) + first;
    for (int64_t i = 0; i < columns; ++i)
      y[i] = product.Finish(Rescale(totals[row][i], scales[i]), first + i);
    if (then.kind == Elementwise::Kind::kNone) continue;
    Apply<V>(then, y, columns / then.Arity(),
             then.out.Row(task.first_row + row) + (first / then.Arity()));
  }
}

}  // namespace reprofarm::simd
