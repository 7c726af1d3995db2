#include "kernels/cpu/threaded_integer.h"

#include <algorithm>

namespace reprofarm::threaded {
namespace {

constexpr int64_t kRoundedPerTask = 8192;

// Rows that are a multiple of 4 KiB apart would all fall in the same sets of the caches.
int64_t RowStride(int64_t k) {
  constexpr int64_t kLine = 8;
  return k % (2 * kLine) == 0 ? k + kLine : k;
}

uint64_t Checksum(const double* integers, const Tensor& w) {
  const uint64_t* checksums = IntegerWeights(w).checksums;
  uint64_t checksum = 0;
  for (int64_t k = 0; k < w.columns; ++k) {
    checksum += checksums[k] * static_cast<int64_t>(integers[k]);
  }
  return checksum;
}

}  // namespace

int64_t IntegerScratchBytes(int64_t m, int64_t k) {
  return m * ((RowStride(k) * int64_t{sizeof(double)}) + int64_t{sizeof(int32_t)});
}

void IntegerGemm(const SimdKernels& kernels, ThreadPool& pool, const Product& product,
                 void* scratch) {
  const Matrix& x = product.x;
  RoundedRows rounded{.integers = static_cast<double*>(scratch), .stride = RowStride(x.columns)};
  rounded.exponents = reinterpret_cast<int32_t*>(rounded.Row(x.rows));
  uint64_t* residuals = product.check.residuals;
  const int64_t task_rows = CeilDiv(kRoundedPerTask, x.columns + 1);
  pool.ForEachRange(x.rows, task_rows, [&](int64_t begin, int64_t end) {
    for (int64_t m = begin; m < end; ++m) {
      rounded.exponents[m] = kernels.round_row({x.Row(m), x.Row(m + 1)}, rounded.Row(m));
      if (residuals != nullptr) residuals[m] = 0 - Checksum(rounded.Row(m), product.w);
    }
  });

  const int64_t panels = CeilDiv(product.y.columns, kCpuPanel);
  pool.ForEach(CeilDiv(x.rows, IntegerBlock::kMaxRows) * panels, [&](int64_t i) {
    const int64_t first_row = i / panels * IntegerBlock::kMaxRows;
    kernels.multiply_integers(product,
                              {.x = rounded,
                               .first_row = first_row,
                               .rows = std::min(IntegerBlock::kMaxRows, x.rows - first_row),
                               .first_column = i % panels * kCpuPanel});
  });
}

}  // namespace reprofarm::threaded
