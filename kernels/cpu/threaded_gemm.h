// Cuts products into blocks and spreads those over threads.
//
// x is first packed so that each segment of a block's rows is contiguous. Unpacked rows that are a
// multiple of 4 KiB long would all fall in the same sets of the caches.
#pragma once

#include <vector>

#include "kernels/cpu/simd_kernels.h"
#include "kernels/cpu/thread_pool.h"

namespace reprofarm {

class ThreadedGemm {
 public:
  explicit ThreadedGemm(const SimdKernels& kernels) : kernels_(kernels) {}

  void Multiply(ThreadPool& pool, const Product& product);

 private:
  // Rows of x that are packed at one time.
  struct Slab {
    int64_t first_row;
    int64_t rows;
  };

  void MultiplySlab(ThreadPool& pool, const Product& product, Slab slab);
  // Returns x as [block][segment][rows of the block][kSegment], valid until the next call.
  const float* Pack(ThreadPool& pool, const Matrix& x, int64_t block_rows);

  const SimdKernels& kernels_;
  std::vector<float> packed_;
};

}  // namespace reprofarm
