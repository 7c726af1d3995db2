// The way in to the CUDA back end. It needs no CUDA header, and exists in CPU-only builds too,
// where there are no GPUs and every attempt to open one says why.
#pragma once

#include <memory>
#include <optional>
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

// For tests and for tuning. None of these changes a bit, which is what tests use them to show.
struct CudaOptions {
  std::string gemm_kernel;     // One of ListGemmKernels, for every product in place of the fastest.
  std::optional<bool> relays;  // Whether blocks share tiles wherever they can, or nowhere.
  std::string integer_kernel;  // Keeps only those of ListIntegerKernels that start with this.
  int integer_splits = 0;      // The parts of K for the `integer` tiles of the last wave.
  int multiprocessors = 0;     // To plan for, in place of the GPU's own number.
  void* stream = nullptr;      // A cudaStream_t to run on, which the back end then owns.
};

// `device` is "cuda:N" or a UUID.
std::unique_ptr<Backend> OpenCudaBackend(std::string_view device, const CudaOptions& options = {});

// The product kernels that this GPU can run.
std::vector<std::string> ListGemmKernels(std::string_view device);
std::vector<std::string> ListIntegerKernels(std::string_view device);

}  // namespace reprofarm
