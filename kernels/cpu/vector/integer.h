// One block of an `integer` product. Its integers are multiplied and summed as binary64, which
// holds each product and thousands of them together exactly. That takes one instruction where
// 16-bit multiplies take four for twice the lanes, and nothing saturates.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "kernels/cpu/simd_kernels.h"
#include "kernels/cpu/vector/elementwise.h"
#include "kernels/cpu/vector/layer.h"
#include "kernels/math/integer.h"

namespace reprofarm::simd {

// A product is below 2^38, so a sum of this many is below 2^53.
inline constexpr int64_t kExactDepth = int64_t{1} << 15;
// This many k of a panel stay in L1 while tiles of rows pass over them.
inline constexpr int64_t kIntegerSegment = 256;

template <typename V>
REPROFARM_SIMD int32_t RoundRow(std::span<const float> x, double* integers) {
  uint32_t largest = 0;
  for (const float value : x) largest = std::max(largest, MagnitudeBits(value));
  const int32_t exponent = RowExponent(largest, kActivationBits);
  const RowScale scale = RowScale::Of(exponent);
  for (size_t k = 0; k < x.size(); ++k) integers[k] = scale.Round(x[k]);
  return exponent;
}

// The operands of one tile: one segment of some rows of x, and the same segment of one panel.
struct IntegerTile {
  const double* x;
  int64_t x_stride;
  const int16_t* w;  // [length][kCpuPanel]
  int64_t length;
  double* totals;  // [rows][kCpuPanel]
};

template <typename V, int kRows, int kVectors>
REPROFARM_SIMD inline void AddIntegerColumns(const IntegerTile& tile, int64_t column) {
  using Doubles = typename V::Doubles;
  constexpr int64_t kLanes = V::kLanes / 2;
  Doubles parts[kRows][kVectors] = {};
  for (int64_t k = 0; k < tile.length; ++k) {
    const int16_t* w = tile.w + (k * kCpuPanel) + column;
    PrefetchToL2(w + (kIntegerSegment * kCpuPanel));
    Doubles weights[kVectors];
    REPROFARM_UNROLL
    for (int v = 0; v < kVectors; ++v) weights[v] = V::LoadIntegers(w + (v * kLanes));
    REPROFARM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Doubles x = V::Broadcast(tile.x[(r * tile.x_stride) + k]);
      REPROFARM_UNROLL
      for (int v = 0; v < kVectors; ++v) parts[r][v] = V::Fma(x, weights[v], parts[r][v]);
    }
  }
  REPROFARM_UNROLL
  for (int r = 0; r < kRows; ++r) {
    REPROFARM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      double* total = tile.totals + (r * kCpuPanel) + column + (v * kLanes);
      for (int lane = 0; lane < kLanes; ++lane) total[lane] += parts[r][v][lane];
    }
  }
}

// Adds `rows` rows: in tiles of kRows, and the rest in shorter tiles.
template <typename V, int kRows = V::kTileRows>
REPROFARM_SIMD void AddIntegerRows(IntegerTile tile, int64_t rows) {
  // A vector of doubles has half as many lanes as one of floats.
  constexpr int kVectors = TileVectors<V>(kRows, 2 * kCpuPanel);
  for (; rows >= kRows; rows -= kRows) {
#pragma GCC unroll 1
    for (int64_t column = 0; column < kCpuPanel; column += kVectors * V::kLanes / 2) {
      AddIntegerColumns<V, kRows, kVectors>(tile, column);
    }
    tile.x += kRows * tile.x_stride;
    tile.totals += kRows * kCpuPanel;
  }
  if constexpr (kRows > 1) AddIntegerRows<V, kRows / 2>(tile, rows);
}

// `sums` is [rows][kCpuPanel], and starts as zeros.
template <typename V>
REPROFARM_SIMD void SumIntegerBlock(const Tensor& w, const IntegerBlock& block, int64_t* sums) {
  const int16_t* panel = IntegerWeights(w).integers + w.layout.Offset(block.first_column, 0);
  alignas(kCacheLine) std::array<double, IntegerBlock::kMaxRows * kCpuPanel> totals;
  for (int64_t first = 0; first < w.columns; first += kExactDepth) {
    const int64_t end = std::min(first + kExactDepth, w.columns);
    std::fill_n(totals.begin(), block.rows * kCpuPanel, 0.0);
    for (int64_t k = first; k < end; k += kIntegerSegment) {
      AddIntegerRows<V>({.x = block.x.Row(block.first_row) + k,
                         .x_stride = block.x.stride,
                         .w = panel + (k * kCpuPanel),
                         .length = std::min(kIntegerSegment, end - k),
                         .totals = totals.data()},
                        block.rows);
    }
    for (int64_t i = 0; i < block.rows * kCpuPanel; ++i) sums[i] += static_cast<int64_t>(totals[i]);
  }
}

// Checks, rounds and stores the sums of row m, from column `first` on.
template <typename V>
REPROFARM_SIMD void FinishIntegerRow(const Product& product, std::span<const int64_t> sums,
                                     int64_t m, int64_t first, int32_t x_exponent) {
  const SelfCheck& check = product.check;
  const int32_t* exponents = IntegerWeights(product.w).exponents;
  float* y = product.y.Row(m);
  uint64_t share = 0;
  for (int64_t n = first; n < first + std::ssize(sums); ++n) {
    const int64_t sum = check.WithFlip(sums[n - first], m, n);
    if (check.residuals != nullptr) share += CheckFactor(n) * sum;
    y[n] = product.Finish(RoundSum(sum, x_exponent + exponents[n]), n);
  }
  if (check.residuals != nullptr) std::atomic_ref(check.residuals[m]) += share;
  const Elementwise& then = product.then;
  if (then.kind == Elementwise::Kind::kNone) return;
  Apply<V>(then, y + first, std::ssize(sums) / then.Arity(),
           then.out.Row(m) + (first / then.Arity()));
}

template <typename V>
REPROFARM_SIMD void MultiplyIntegers(const Product& product, const IntegerBlock& block) {
  std::array<int64_t, IntegerBlock::kMaxRows * kCpuPanel> sums;
  std::fill_n(sums.begin(), block.rows * kCpuPanel, 0);
  SumIntegerBlock<V>(product.w, block, sums.data());
  const size_t columns = std::min(kCpuPanel, product.y.columns - block.first_column);
  for (int64_t row = 0; row < block.rows; ++row) {
    const int64_t m = block.first_row + row;
    FinishIntegerRow<V>(product, {&sums[row * kCpuPanel], columns}, m, block.first_column,
                        block.x.exponents[m]);
  }
}

}  // namespace reprofarm::simd
