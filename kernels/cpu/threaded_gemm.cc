#include "kernels/cpu/threaded_gemm.h"

#include <algorithm>
#include <memory>

namespace reprofarm {
namespace {

constexpr int64_t kMaxPackedFloats = int64_t{4} << 20;  // A single longer row may exceed it.
constexpr int64_t kFloatsPerPackTask = 8192;
constexpr size_t kPackedAlignment = 64;
// With fewer blocks, the threads that finish first would wait long for the last.
constexpr int64_t kBlocksPerThread = 4;

struct BlockShape {
  int64_t rows;
  int64_t panels;
};

// Tall blocks read the weights less often, and wide blocks read x less often. If there are too few
// blocks for the threads, they are made narrower, and then shorter. A single tile's x stays in
// cache anyway, so such a block is one panel wide.
BlockShape ChooseBlockShape(int64_t rows, int64_t panels, int64_t tile_rows, int64_t threads) {
  if (rows <= tile_rows) return {.rows = rows, .panels = 1};
  const int64_t wanted = threads * kBlocksPerThread;
  const int64_t row_blocks = std::max(CeilDiv(rows, GemmBlock::kMaxRows), CeilDiv(wanted, panels));
  return {.rows = RoundUp(CeilDiv(rows, row_blocks), tile_rows),
          .panels = std::clamp<int64_t>(row_blocks * panels / wanted, 1, GemmBlock::kMaxPanels)};
}

}  // namespace

void ThreadedGemm::Multiply(ThreadPool& pool, const Product& product) {
  if (product.y.Elements() == 0) return;
  const int64_t rows = product.y.rows;
  const int64_t padded_depth = RoundUp(std::max<int64_t>(product.x.columns, 1), kSegment);
  const int64_t slab_rows = CeilDiv(rows, CeilDiv(rows * padded_depth, kMaxPackedFloats));
  for (int64_t first = 0; first < rows; first += slab_rows) {
    MultiplySlab(pool, product, {.first_row = first, .rows = std::min(slab_rows, rows - first)});
  }
}

void ThreadedGemm::MultiplySlab(ThreadPool& pool, const Product& product, Slab slab) {
  const int64_t panels = CeilDiv(product.y.columns, kCpuPanel);
  const BlockShape shape = ChooseBlockShape(slab.rows, panels, kernels_.tile_rows, pool.size());
  const float* packed = Pack(pool, product.x.Rows(slab.first_row, slab.rows), shape.rows);
  const int64_t padded_depth = RoundUp(product.x.columns, kSegment);
  const int64_t blocks_across = CeilDiv(panels, shape.panels);
  pool.ForEach(CeilDiv(slab.rows, shape.rows) * blocks_across, [&](int64_t i) {
    const int64_t row = i / blocks_across * shape.rows;
    const int64_t panel = i % blocks_across * shape.panels;
    kernels_.multiply(product, {.packed_x = packed + (row * padded_depth),
                                .first_row = slab.first_row + row,
                                .rows = std::min(shape.rows, slab.rows - row),
                                .first_panel = panel,
                                .panels = std::min(shape.panels, panels - panel)});
  });
}

const float* ThreadedGemm::Pack(ThreadPool& pool, const Matrix& x, int64_t block_rows) {
  if (x.rows == 1 || x.columns == 0) return x.data;  // x already has the packed layout.
  const int64_t padded_depth = RoundUp(x.columns, kSegment);
  const size_t floats = x.rows * padded_depth;
  packed_.resize(std::max(packed_.size(), floats + (kPackedAlignment / sizeof(float))));
  void* start = packed_.data();
  size_t space = packed_.size() * sizeof(float);
  auto* packed =
      static_cast<float*>(std::align(kPackedAlignment, floats * sizeof(float), start, space));

  pool.ForEachRange(x.rows, CeilDiv(kFloatsPerPackTask, x.columns),
                    [&](int64_t begin, int64_t end) {
                      for (int64_t row = begin; row < end; ++row) {
                        const int64_t first = row - (row % block_rows);
                        const int64_t height = std::min(block_rows, x.rows - first);
                        float* to = packed + (first * padded_depth) + ((row - first) * kSegment);
                        for (int64_t k = 0; k < x.columns; k += kSegment) {
                          std::copy_n(x.Row(row) + k, std::min<int64_t>(kSegment, x.columns - k),
                                      to + (k * height));
                        }
                      }
                    });
  return packed;
}

}  // namespace reprofarm
