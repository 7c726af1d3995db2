// How kernels are launched.
#pragma once

#include <array>
#include <string_view>
#include <type_traits>

#include "kernels/cuda/runtime/runtime.h"

namespace reprofarm::cuda {

struct Queue {
  cudaStream_t stream = nullptr;
  // Whether a kernel may start while the one before it still runs. Every kernel therefore calls
  // WaitForPreviousKernel before it touches anything but weights and uploads: overlapping kernels
  // write neither.
  bool overlaps = false;
};

struct Grid {
  dim3 blocks;
  int threads = 0;
  size_t shared_bytes = 0;
  int cluster_blocks = 1;
};

// Lets a kernel have more shared memory than the default limit.
inline void AllowSharedBytes(const void* function, size_t bytes) {
  Check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(bytes)),
        "give a kernel its shared memory");
}

void LaunchFunction(const Queue& queue, const void* function, const Grid& grid, void** arguments);

template <typename... Parameters>
void Launch(const Queue& queue, void (*kernel)(Parameters...), const Grid& grid,
            std::type_identity_t<Parameters>... arguments) {
  std::array<void*, sizeof...(Parameters)> pointers = {&arguments...};
  LaunchFunction(queue, reinterpret_cast<const void*>(kernel), grid, pointers.data());
}

}  // namespace reprofarm::cuda
