// The exact sums of `block` arithmetic, from instructions that multiply pairs of 16-bit integers.
#pragma once

#include <algorithm>
#include <span>

#include "kernels/cpu/simd_kernels.h"
#include "kernels/cpu/vector/layer.h"

namespace reprofarm::simd {

template <typename V>
REPROFARM_SIMD inline uint32_t LargestMagnitude(std::span<const float> values) {
  uint32_t largest = 0;
  for (const float value : values) largest = std::max(largest, MagnitudeBits(value));
  return largest;
}

// If the vector's length is odd, a zero completes the last pair.
template <typename V>
REPROFARM_SIMD inline void RoundAll(const Rounding& rounding, std::span<const float> values,
                                    int16_t* integers) {
  for (size_t i = 0; i < values.size(); ++i)
    integers[i] = static_cast<int16_t>(rounding.Round(values[i]));
  if (values.size() % 2 != 0) integers[values.size()] = 0;
}

// Rounds a vector of at most kBlockDepth elements, and returns its scale.
template <typename V>
REPROFARM_SIMD float RoundBlock(std::span<const float> values, int16_t* integers) {
  const NormBound bound(LargestMagnitude<V>(values));
  uint32_t squares = 0;
  for (const float value : values) squares += bound.Square(value);
  const Rounding rounding = bound.ToRounding(squares);
  RoundAll<V>(rounding, values, integers);
  return rounding.scale;
}

// For each row r and each of kCpuPanel columns c, out[r][c] is the sum over j below 2 * `pairs` of
// factors[r][j] * operand[j / 2][c][j % 2].
struct PairProduct {
  const int16_t* factors;  // The rows are kStride apart, a template argument below.
  const int16_t* operand;
  int64_t operand_stride;  // From one pair of j to the next.
  int64_t pairs;
  float* out;
  int64_t out_stride;
  // The memory to prefetch. The address advances by `ahead_step` bytes for each pair.
  const std::byte* ahead;
  int64_t ahead_step;
};

// The pair travels as a float, whose broadcast takes only a load on every processor.
template <typename V>
REPROFARM_SIMD inline typename V::Words BroadcastPair(const int16_t* pair) {
  float word = 0;
  std::memcpy(&word, pair, sizeof(word));
  return reinterpret_cast<typename V::Words>(V::Broadcast(word));
}

template <typename V, int64_t kStride, int kRows, int kVectors>
REPROFARM_SIMD inline void SumPairTile(const PairProduct& job, int64_t column) {
  using Words = typename V::Words;
  Words sums[kRows][kVectors] = {};
  const int16_t* operand = job.operand + (2 * column);
  const std::byte* ahead = job.ahead;
#pragma GCC unroll 2
  for (int64_t j = 0; j < job.pairs; ++j, operand += job.operand_stride, ahead += job.ahead_step) {
    PrefetchToL2(ahead);
    if constexpr (kRows <= 2) PrefetchToL2(ahead + kCacheLine);
    Words columns[kVectors];
    REPROFARM_UNROLL
    for (int v = 0; v < kVectors; ++v) columns[v] = LoadWords<V>(operand + (2 * v * V::kLanes));
    REPROFARM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Words factors = BroadcastPair<V>(job.factors + (r * kStride) + (2 * j));
      REPROFARM_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] += V::MultiplyPairs(factors, columns[v]);
    }
  }
  REPROFARM_UNROLL
  for (int r = 0; r < kRows; ++r) {
    REPROFARM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Store<V>(V::ToFloats(sums[r][v]), job.out + (r * job.out_stride) + column + (v * V::kLanes));
    }
  }
}

template <typename V>
inline constexpr int kPairTileRows = V::kRegisters / 4;

// `rows` is at most kRows.
template <typename V, int64_t kStride, int kRows = kPairTileRows<V>>
REPROFARM_SIMD void SumPairRows(const PairProduct& job, int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return SumPairRows<V, kStride, kRows - 1>(job, rows);
  }
  constexpr int kVectors = TileVectors<V>(kRows, kCpuPanel);
#pragma GCC unroll 1
  for (int64_t column = 0; column < kCpuPanel; column += kVectors * V::kLanes) {
    SumPairTile<V, kStride, kRows, kVectors>(job, column);
  }
}

// Computes any number of rows, a tile at a time. `ahead_step` is shared out among the tiles.
template <typename V, int64_t kStride>
REPROFARM_SIMD void SumPairs(PairProduct job, int64_t rows) {
  job.ahead_step = CeilDiv(job.ahead_step, CeilDiv(rows, kPairTileRows<V>));
  for (int64_t row = 0; row < rows; row += kPairTileRows<V>) {
    SumPairRows<V, kStride>(job, rows - row);
    job.factors += kPairTileRows<V> * kStride;
    job.out += kPairTileRows<V> * job.out_stride;
    job.ahead += job.pairs * job.ahead_step;
  }
}

}  // namespace reprofarm::simd
