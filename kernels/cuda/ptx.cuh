// The inline PTX. None of it computes anything.
#pragma once

namespace reprofarm::cuda {

inline constexpr int kCacheLineBytes = 128;

// Waits until the kernel before this one has finished, and lets the next one start; see Queue.
// What that kernel wrote must not be read through __ldg.
__device__ __forceinline__ void AwaitOperands() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// A hint, and so allowed before AwaitOperands.
__device__ __forceinline__ void PrefetchToL2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace reprofarm::cuda
