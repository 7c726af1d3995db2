// Spreads a `block` product over threads.
#pragma once

#include "kernels/cpu/simd_kernels.h"
#include "kernels/cpu/thread_pool.h"

namespace reprofarm::threaded {

void BlockGemm(const SimdKernels& kernels, ThreadPool& pool, const Product& product, void* scratch);

}  // namespace reprofarm::threaded
