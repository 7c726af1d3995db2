#include <immintrin.h>

#include <algorithm>
#include <array>
#include <type_traits>

#include "kernels/cpu/avx2.h"
#include "kernels/cpu/simd_backend.h"

namespace reprofarm::avx2 {
namespace {

constexpr int64_t kStrip = 2 * kLanes;  // The columns that one load of 16-bit weights holds.
constexpr int kTileRows = 6;            // With one strip, twelve of the sixteen registers.
constexpr int64_t kPrefetchSteps = 32;  // How many k ahead the weights are asked for.

template <DType kType>
using Stored = std::conditional_t<kType == DType::kF32, float, uint16_t>;

// Widens a strip into two vectors. BF16 takes one instruction a vector if the first holds the even
// columns and the second the odd ones; LaneOf says where a column went.
template <DType kType>
REPROFARM_AVX2 inline void WidenStrip(const Stored<kType>* w, __m256& first, __m256& second) {
  if constexpr (kType == DType::kF32) {
    first = _mm256_load_ps(w);
    second = _mm256_load_ps(w + kLanes);
  } else if constexpr (kType == DType::kF16) {
    first = _mm256_cvtph_ps(_mm_load_si128(reinterpret_cast<const __m128i*>(w)));
    second = _mm256_cvtph_ps(_mm_load_si128(reinterpret_cast<const __m128i*>(w + kLanes)));
  } else {
    const __m256i pairs = _mm256_load_si256(reinterpret_cast<const __m256i*>(w));
    first = _mm256_castsi256_ps(_mm256_slli_epi32(pairs, 16));
    second = _mm256_castsi256_ps(_mm256_and_si256(pairs, _mm256_set1_epi32(~0xFFFF)));
  }
}

template <DType kType>
constexpr int64_t LaneOf(int64_t column) {
  if (kType != DType::kBf16) return column;
  const int64_t in_strip = column % kStrip;
  return column - in_strip + (in_strip % 2 * kLanes) + (in_strip / 2);
}

// One segment of some rows of x against one panel.
template <DType kType>
struct Segment {
  const float* x;
  int64_t x_stride;
  const Stored<kType>* w;  // [length][kCpuPanel]
  int64_t length;
  float* totals;  // [rows][kCpuPanel]
};

// Sums the segment for kRows × kStrips outputs in registers, and adds the parts to their totals.
template <DType kType, int kRows, int kStrips>
REPROFARM_AVX2 void AddTile(const Segment<kType>& segment, int64_t first_column) {
  constexpr int kVectors = 2 * kStrips;
  __m256 parts[kRows][kVectors] = {};
  const Stored<kType>* w = segment.w + first_column;
  for (int64_t k = 0; k < segment.length; ++k, w += kCpuPanel) {
    __builtin_prefetch(w + (kPrefetchSteps * kCpuPanel));
    __m256 weights[kVectors];
#pragma GCC unroll 2
    for (int64_t s = 0; s < kStrips; ++s) {
      WidenStrip<kType>(w + (s * kStrip), weights[2 * s], weights[(2 * s) + 1]);
    }
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const __m256 x = _mm256_set1_ps(segment.x[(r * segment.x_stride) + k]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) parts[r][v] = _mm256_fmadd_ps(x, weights[v], parts[r][v]);
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      float* total = segment.totals + (r * kCpuPanel) + first_column + (v * kLanes);
      _mm256_store_ps(total, _mm256_add_ps(_mm256_load_ps(total), parts[r][v]));
    }
  }
}

// Adds the segment for `rows` rows, which are at most kRows.
template <DType kType, int kRows>
REPROFARM_AVX2 void AddRows(const Segment<kType>& segment, int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return AddRows<kType, kRows - 1>(segment, rows);
  }
  if constexpr (kRows <= 2) {  // Few rows need both strips at once to hide the FMA's latency.
    AddTile<kType, kRows, 2>(segment, 0);
  } else {
    AddTile<kType, kRows, 1>(segment, 0);
    AddTile<kType, kRows, 1>(segment, kStrip);
  }
}

template <DType kType>
REPROFARM_AVX2 void MultiplyPanelOf(const Product& product, int64_t panel) {
  const int64_t rows = product.x.rows;
  const int64_t depth = product.x.columns;
  const int64_t first_n = panel * kCpuPanel;
  const auto* w = static_cast<const Stored<kType>*>(product.w.data) + (first_n * depth);
  alignas(32) std::array<float, kCpuRowBlock * kCpuPanel> totals;
  std::fill_n(totals.begin(), rows * kCpuPanel, 0.0F);

  for (int64_t k = 0; k < depth; k += kSegment) {
    for (int64_t m = 0; m < rows; m += kTileRows) {
      AddRows<kType, kTileRows>({.x = product.x.Row(m) + k,
                                 .x_stride = depth,
                                 .w = w + (k * kCpuPanel),
                                 .length = std::min<int64_t>(kSegment, depth - k),
                                 .totals = &totals[m * kCpuPanel]},
                                rows - m);
    }
  }

  const int64_t columns = std::min(kCpuPanel, product.y.columns - first_n);
  for (int64_t m = 0; m < rows; ++m) {
    for (int64_t c = 0; c < columns; ++c) {
      product.y.Row(m)[first_n + c] =
          product.Finish(totals[(m * kCpuPanel) + LaneOf<kType>(c)], first_n + c);
    }
  }
}

}  // namespace

REPROFARM_AVX2 void MultiplyPanel(const Product& product, int64_t panel) {
  switch (product.w.dtype) {
    case DType::kF32:
      return MultiplyPanelOf<DType::kF32>(product, panel);
    case DType::kBf16:
      return MultiplyPanelOf<DType::kBf16>(product, panel);
    case DType::kF16:
      return MultiplyPanelOf<DType::kF16>(product, panel);
  }
}

}  // namespace reprofarm::avx2
