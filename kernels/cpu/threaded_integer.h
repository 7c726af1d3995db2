// Cuts `integer` products into blocks and spreads those over threads. device_operations.h describes
// both functions.
#pragma once

#include "kernels/cpu/simd_kernels.h"
#include "kernels/cpu/thread_pool.h"

namespace reprofarm::threaded {

int64_t IntegerScratchBytes(int64_t m, int64_t k);
void IntegerGemm(const SimdKernels& kernels, ThreadPool& pool, const Product& product,
                 void* scratch);

}  // namespace reprofarm::threaded
