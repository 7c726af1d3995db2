// The operations on whole tensors, as device_operations.h describes them, spread over threads. They
// take any layout whose groups are one column wide: row-major, or the CPU's weight layout.
#pragma once

#include <vector>

#include "kernels/cpu/simd_kernels.h"
#include "kernels/cpu/thread_pool.h"

namespace reprofarm::threaded {

// `to` has the type of `from`, or FP32.
void Repack(const SimdKernels& kernels, ThreadPool& pool, const Tensor& from, const Tensor& to);
void Generate(const SimdKernels& kernels, ThreadPool& pool, const Generator& generator,
              const Tensor& out);
std::vector<uint64_t> FingerprintRows(const SimdKernels& kernels, ThreadPool& pool,
                                      const Tensor& tensor);

}  // namespace reprofarm::threaded
