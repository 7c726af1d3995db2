// The threaded CPU back ends. Each instruction set supplies a table of kernels.
#pragma once

#include <memory>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/simd_kernels.h"

namespace reprofarm {

// Returns the kernel tables that this processor can run, fastest first.
std::vector<const SimdKernels*> SupportedSimdKernels();

std::unique_ptr<Backend> MakeSimdBackend(const SimdKernels& kernels);

}  // namespace reprofarm
