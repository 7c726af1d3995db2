// Errors and handles of the CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <memory>
#include <string_view>
#include <type_traits>

#include "base/error.h"

namespace reprofarm::cuda {

// `action` completes "CUDA failed to ...".
inline void Check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears an error that is not sticky, so that it is reported once.
  throw Error(status == cudaErrorMemoryAllocation ? ErrorKind::kOutOfMemory : ErrorKind::kDevice,
              "CUDA failed to ", action, ": ", cudaGetErrorString(status), " (error ",
              static_cast<int>(status), ")");
}

template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};

template <typename Raw, auto kDestroy>
using Handle = std::unique_ptr<std::remove_pointer_t<Raw>, Destroyer<kDestroy>>;

using Stream = Handle<cudaStream_t, cudaStreamDestroy>;
using Event = Handle<cudaEvent_t, cudaEventDestroy>;
using Graph = Handle<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Handle<cudaGraphExec_t, cudaGraphExecDestroy>;

// Allocates the small state that kernels keep between launches, outside the memory limit.
inline Handle<void*, cudaFree> AllocateZeros(size_t bytes) {
  void* memory = nullptr;
  Check(cudaMalloc(&memory, std::max<size_t>(bytes, 1)), "allocate memory");
  Handle<void*, cudaFree> owner(memory);
  Check(cudaMemset(memory, 0, bytes), "fill memory");
  Check(cudaDeviceSynchronize(), "fill memory");
  return owner;
}

}  // namespace reprofarm::cuda
