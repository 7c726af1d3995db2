// The threaded CPU back ends. Each instruction set supplies a table of kernels.
#pragma once

#include <memory>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/simd_kernels.h"

namespace reprofarm {

// Those that this processor can run, fastest first.
std::vector<const SimdKernels*> SupportedSimdKernels();

std::unique_ptr<Backend> MakeSimdBackend(const SimdKernels& kernels);

}  // namespace reprofarm
