// The entry points of the CUDA back end. They need no CUDA header, and exist in CPU-only builds
// too, where every attempt to list or open a GPU throws an error that says why.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/backend.h"

namespace reprofarm {

// Returns "CUDA 13.0.88 for sm_80 ...", or a note that this build is for the CPU only.
std::string DescribeCudaBuild();

// The UUIDs of the GPUs and MIG slices that CUDA shows this process, in the order of cuda:N. Throws
// ErrorKind::kNotFound with the cause if there are none.
std::vector<std::string> ListGpus();

// Options for tests and tuning. None may change a bit of any result, and tests check that.
struct CudaOptions {
  std::string gemm_kernel;  // Forces this one of ListGemmKernels for every `ordered` product.
  // Forces blocks to share tiles wherever they can (see Relay), or never.
  std::optional<bool> relays;
  std::string integer_kernel;  // Keeps only those of ListIntegerKernels that start with this.
  int integer_splits = 0;  // Forces the number of parts of K in the last wave of `integer` tiles.
  // Keeps only those of ListBlockKernels that start with this. If it starts with "mma", attention
  // does without wgmma too.
  std::string block_kernel;
  // Makes the `tensor-*` products and screens use mma.sync on Hopper, which then has no FP8.
  bool avoids_wgmma = false;
  int multiprocessors = 0;  // Plans for this many in place of the GPU's own number.
  void* stream = nullptr;   // A cudaStream_t to run on, which the back end then owns.
};

// `device` is "cuda:N" or a UUID.
std::unique_ptr<Backend> OpenCudaBackend(std::string_view device, const CudaOptions& options = {});

// The product kernels that this GPU can run.
std::vector<std::string> ListGemmKernels(std::string_view device);
std::vector<std::string> ListIntegerKernels(std::string_view device);
std::vector<std::string> ListBlockKernels(std::string_view device);

}  // namespace reprofarm
