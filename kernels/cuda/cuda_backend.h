// The way in to the CUDA back end. It needs no CUDA header, and exists in CPU-only builds too,
// where there are no GPUs and every attempt to open one says why.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/backend.h"

namespace reprofarm {

// "CUDA 13.0.88 for sm_80 ...", or that this build is for the CPU alone.
std::string DescribeCudaBuild();

// The UUIDs of the GPUs that CUDA shows this process, in the order of cuda:N. Throws
// ErrorKind::kNotFound with the cause if there are none.
std::vector<std::string> ListGpus();

// `device` is "cuda:N" or a UUID. A `gemm_kernel` from ListGemmKernels is used for every product
// in place of the fastest one; it changes no bit, which is what tests use it to show.
std::unique_ptr<Backend> OpenCudaBackend(std::string_view device,
                                         std::string_view gemm_kernel = {});

// The product kernels that this GPU can run.
std::vector<std::string> ListGemmKernels(std::string_view device);

}  // namespace reprofarm
