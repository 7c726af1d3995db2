#include "kernels/cpu/threaded_block.h"

#include <algorithm>

namespace reprofarm::threaded {

void BlockGemm(const SimdKernels& kernels, ThreadPool& pool, const Product& product,
               void* scratch) {
  constexpr int64_t kBlocksPerTask = 64;
  const Matrix& x = product.x;
  if (product.y.Elements() == 0) return;
  const RoundedBlocks rounded(scratch, x);
  pool.ForEachRange(x.rows * rounded.blocks, kBlocksPerTask, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = i / rounded.blocks;
      const int64_t block = i % rounded.blocks;
      const float* first = x.Row(row) + (block * kBlockDepth);
      const int64_t count = std::min<int64_t>(kBlockDepth, x.columns - (block * kBlockDepth));
      rounded.Scale(block, row) =
          kernels.round_block({first, first + count}, rounded.Integers(block, row));
    }
  });

  const int64_t panels = CeilDiv(product.y.columns, kCpuPanel);
  pool.ForEach(CeilDiv(x.rows, BlockTask::kMaxRows) * panels, [&](int64_t i) {
    const int64_t first_row = i / panels * BlockTask::kMaxRows;
    kernels.multiply_blocks(product, {.x = rounded,
                                      .first_row = first_row,
                                      .rows = std::min(BlockTask::kMaxRows, x.rows - first_row),
                                      .first_column = i % panels * kCpuPanel});
  });
}

}  // namespace reprofarm::threaded
