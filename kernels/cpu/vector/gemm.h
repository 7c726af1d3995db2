// One block of a product. A segment of a panel stays in L1 while tiles of rows pass over it; each
// tile sums its parts in registers and then adds them to the block's totals.
#pragma once

#include <algorithm>
#include <array>
#include <type_traits>

#include "kernels/cpu/simd_kernels.h"
#include "kernels/cpu/vector/elementwise.h"
#include "kernels/cpu/vector/layer.h"

namespace reprofarm::simd {

template <DType kType>
using Stored = std::conditional_t<kType == DType::kF32, float, uint16_t>;

// Widens two vectors' worth of columns. BF16 takes one instruction a vector if the first gets the
// even columns and the second the odd ones; FinishRow puts them back in order.
template <typename V, DType kType>
REPROFARM_SIMD inline void LoadPair(const Stored<kType>* w, typename V::Floats* pair) {
  if constexpr (kType == DType::kF32) {
    pair[0] = Load<V>(w);
    pair[1] = Load<V>(w + V::kLanes);
  } else if constexpr (kType == DType::kF16) {
    pair[0] = V::LoadF16(w);
    pair[1] = V::LoadF16(w + V::kLanes);
  } else {
    static_assert(kType == DType::kBf16);
    const typename V::Words both = LoadWords<V>(w);
    pair[0] = reinterpret_cast<typename V::Floats>(both << 16);
    pair[1] = reinterpret_cast<typename V::Floats>(both & 0xFFFF0000U);
  }
}

// The operands of one tile: one segment of some rows of x, and the same segment of one panel.
template <DType kType>
struct Tile {
  const float* x;          // [rows][kSegment]
  const Stored<kType>* w;  // [length][kCpuPanel]
  int64_t length;
  float* totals;  // [rows][kCpuPanel]
  // The weights to prefetch. The address advances by `ahead_step` bytes for each k.
  const std::byte* ahead;
  int64_t ahead_step;
};

// Adds the parts of kRows rows to their totals, for kVectors vectors from `column` on.
template <typename V, DType kType, int kRows, int kVectors>
REPROFARM_SIMD inline void AddParts(const Tile<kType>& tile, int64_t column) {
  using Floats = typename V::Floats;
  Floats parts[kRows][kVectors] = {};
  const Stored<kType>* w = tile.w + column;
  const std::byte* ahead = tile.ahead;
  const float* next_x = tile.x + (kRows * kSegment);
#pragma GCC unroll 2
  for (int64_t k = 0; k < tile.length; ++k, w += kCpuPanel, ahead += tile.ahead_step) {
    PrefetchToL2(ahead);
    if constexpr (kRows > 2) PrefetchToL1(next_x + (k * kRows));
    Floats weights[kVectors];
    REPROFARM_UNROLL
    for (int v = 0; v < kVectors; v += 2) LoadPair<V, kType>(w + (v * V::kLanes), &weights[v]);
    REPROFARM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Floats x = V::Broadcast(tile.x[(r * kSegment) + k]);
      REPROFARM_UNROLL
      for (int v = 0; v < kVectors; ++v) parts[r][v] = V::Fma(x, weights[v], parts[r][v]);
    }
  }
  float* totals = tile.totals + column;
  REPROFARM_UNROLL
  for (int r = 0; r < kRows; ++r) {
    REPROFARM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* total = totals + (r * kCpuPanel) + (v * V::kLanes);
      Store<V>(Load<V>(total) + parts[r][v], total);
    }
  }
}

// Adds a tile of `rows` rows, which are at most kRows.
template <typename V, DType kType, int kRows = V::kTileRows>
REPROFARM_SIMD void AddTile(const Tile<kType>& tile, int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return AddTile<V, kType, kRows - 1>(tile, rows);
  }
  constexpr int kVectors = TileVectors<V>(kRows, kCpuPanel);
  static_assert(kVectors >= 2 && kRows * sizeof(float) <= kCacheLine);
#pragma GCC unroll 1
  for (int64_t column = 0; column < kCpuPanel; column += kVectors * V::kLanes) {
    AddParts<V, kType, kRows, kVectors>(tile, column);
  }
}

// Cuts `rows` rows into tiles of near equal height, as a short tile cannot hide the FMA's latency.
// Each tile prefetches its share of the next weights.
template <typename V, DType kType>
REPROFARM_SIMD void AddSegment(Tile<kType> tile, int64_t rows) {
  const int64_t tiles = CeilDiv(rows, V::kTileRows);
  const int64_t low = rows / tiles;
  const int64_t taller_tiles = rows % tiles;
  tile.ahead_step = CeilDiv(kCpuPanel * ElementBytes(kType), tiles);
  for (int64_t i = 0; i < tiles; ++i) {
    const int64_t height = i < taller_tiles ? low + 1 : low;
    AddTile<V, kType>(tile, height);
    tile.x += height * kSegment;
    tile.totals += height * kCpuPanel;
    tile.ahead += tile.length * tile.ahead_step;
  }
}

// Adds kCount whole segments of one row of x times a panel. This is bound by memory, so the
// segments are read and summed as parallel streams, and their sums are then added in order.
template <typename V, DType kType, int kCount>
REPROFARM_SIMD void AddSideBySide(const float* x, const Stored<kType>* w, float* totals) {
  using Floats = typename V::Floats;
  constexpr int kVectors = kCpuPanel / V::kLanes;
  Floats parts[kCount][kVectors] = {};
  for (int64_t k = 0; k < kSegment; ++k) {
    REPROFARM_UNROLL
    for (int64_t s = 0; s < kCount; ++s) {
      const Stored<kType>* line = w + (((s * kSegment) + k) * kCpuPanel);
      PrefetchToL1(line + (kStreamAheadBytes / ElementBytes(kType)));
      const Floats factor = V::Broadcast(x[(s * kSegment) + k]);
      REPROFARM_UNROLL
      for (int v = 0; v < kVectors; v += 2) {
        Floats pair[2];
        LoadPair<V, kType>(line + (v * V::kLanes), pair);
        parts[s][v] = V::Fma(factor, pair[0], parts[s][v]);
        parts[s][v + 1] = V::Fma(factor, pair[1], parts[s][v + 1]);
      }
    }
  }
  REPROFARM_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    Floats total = Load<V>(totals + (v * V::kLanes));
    REPROFARM_UNROLL
    for (int s = 0; s < kCount; ++s) total += parts[s][v];
    Store<V>(total, totals + (v * V::kLanes));
  }
}

// Adds one row's segments from `k` on, kCount at a time and then fewer, but at least two. Returns
// the first k that it has not added.
template <typename V, DType kType, int kCount>
REPROFARM_SIMD int64_t AddOneRow(const float* x, const Stored<kType>* w, int64_t k, int64_t depth,
                                 float* totals) {
  if constexpr (kCount == 1) {
    return k;
  } else {
    for (; k + (kCount * kSegment) <= depth; k += kCount * kSegment) {
      AddSideBySide<V, kType, kCount>(x + k, w + (k * kCpuPanel), totals);
    }
    return AddOneRow<V, kType, kCount - 1>(x, w, k, depth, totals);
  }
}

// Returns the offset, in elements, from the segment at `k` of `panel` to the weights to prefetch:
// the block's next segment or, after its last, the next block's first.
constexpr int64_t WeightsAhead(const GemmBlock& block, int64_t depth, int64_t panel, int64_t k) {
  if (panel + 1 < block.panels) return depth * kCpuPanel;
  if (k + kSegment < depth) return (kSegment - (panel * depth)) * kCpuPanel;
  return (depth - k) * kCpuPanel;
}

// `totals` is [panels][rows][kCpuPanel].
template <typename V, DType kType>
REPROFARM_SIMD void SumBlock(const Tensor& weights, const GemmBlock& block, float* totals) {
  const int64_t depth = weights.columns;
  const int64_t panel_size = depth * kCpuPanel;
  const auto* first =
      static_cast<const Stored<kType>*>(weights.data) + (block.first_panel * panel_size);
  std::fill_n(totals, block.panels * block.rows * kCpuPanel, 0.0F);
  int64_t k = 0;
  if (block.rows == 1 && block.panels == 1) {
    constexpr int kWorkingRegisters = 4;  // A factor, a mask and a pair of weights.
    constexpr int kFitting = (V::kRegisters - kWorkingRegisters) / (kCpuPanel / V::kLanes);
    k = AddOneRow<V, kType, std::min(kStreams, kFitting)>(block.packed_x, first, 0, depth, totals);
  }
  for (; k < depth; k += kSegment) {
    const int64_t length = std::min<int64_t>(kSegment, depth - k);
    for (int64_t panel = 0; panel < block.panels; ++panel) {
      const Stored<kType>* w = first + (panel * panel_size) + (k * kCpuPanel);
      const Stored<kType>* next = w + WeightsAhead(block, depth, panel, k);
      AddSegment<V, kType>({.x = block.packed_x + (k * block.rows),
                            .w = w,
                            .length = length,
                            .totals = totals + (panel * block.rows * kCpuPanel),
                            .ahead = reinterpret_cast<const std::byte*>(next)},
                           block.rows);
    }
  }
}

// Stores one row of a panel's totals in a row of y, from column `first` on.
template <typename V, DType kType>
REPROFARM_SIMD inline void FinishRow(const Product& product, const float* totals, int64_t first,
                                     float* __restrict y) {
  std::array<float, kCpuPanel> in_order;
  if constexpr (kType == DType::kBf16) {
    for (int64_t pair = 0; pair < kCpuPanel; pair += 2 * V::kLanes) {
      for (int64_t lane = 0; lane < V::kLanes; ++lane) {
        in_order[pair + (2 * lane)] = totals[pair + lane];
        in_order[pair + (2 * lane) + 1] = totals[pair + V::kLanes + lane];
      }
    }
    totals = in_order.data();
  }
  const int64_t count = std::min(kCpuPanel, product.y.columns - first);
  for (int64_t i = 0; i < count; ++i) y[first + i] = product.Finish(totals[i], first + i);
}

template <typename V, DType kType>
REPROFARM_SIMD void MultiplyAs(const Product& product, const GemmBlock& block) {
  constexpr int64_t kMaxTotals = GemmBlock::kMaxPanels * GemmBlock::kMaxRows * kCpuPanel;
  alignas(kCacheLine) std::array<float, kMaxTotals> totals;
  SumBlock<V, kType>(product.w, block, totals.data());

  const Elementwise& then = product.then;
  const int64_t first = block.first_panel * kCpuPanel;
  const int64_t columns = std::min(block.panels * kCpuPanel, product.y.columns - first);
  for (int64_t row = 0; row < block.rows; ++row) {
    float* y = product.y.Row(block.first_row + row);
    for (int64_t panel = 0; panel < block.panels; ++panel) {
      FinishRow<V, kType>(product, &totals[((panel * block.rows) + row) * kCpuPanel],
                          first + (panel * kCpuPanel), y);
    }
    if (then.kind == Elementwise::Kind::kNone) continue;
    Apply<V>(then, y + first, columns / then.Arity(),
             then.out.Row(block.first_row + row) + (first / then.Arity()));
  }
}

template <typename V>
REPROFARM_SIMD void Multiply(const Product& product, const GemmBlock& block) {
  switch (product.w.dtype) {
    case DType::kF32:
      return MultiplyAs<V, DType::kF32>(product, block);
    case DType::kBf16:
      return MultiplyAs<V, DType::kBf16>(product, block);
    case DType::kF16:
      return MultiplyAs<V, DType::kF16>(product, block);
    case DType::kInt16:
    case DType::kFixed16:
      return;  // Other kernels handle these types, so y is left unwritten.
  }
}

}  // namespace reprofarm::simd
