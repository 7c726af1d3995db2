// The inline PTX for copies and barriers. None of it computes anything.
#pragma once

#include <type_traits>

namespace reprofarm::cuda {

__device__ __forceinline__ unsigned SharedAddress(const void* shared) {
  return static_cast<unsigned>(__cvta_generic_to_shared(shared));
}

// Brings the line at this address into the L2 cache.
__device__ __forceinline__ void Prefetch(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

// Lets the next kernel start while this one still runs; see Queue.
__device__ __forceinline__ void AllowNextKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Waits until the kernel before this one has finished, and admits the next. What that kernel wrote
// must not be read through __ldg.
__device__ __forceinline__ void WaitForPreviousKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  AllowNextKernel();
}

// Like __syncthreads, but the block's warps may reach it at different places in the code.
__device__ __forceinline__ void SyncBlockFromAnywhere() {
  asm volatile("barrier.sync 0;" ::: "memory");
}

#if __CUDA_ARCH__ >= 900
inline constexpr bool kHasClusters = true;
#else
inline constexpr bool kHasClusters = false;
#endif

// A barrier for a cluster of kBlocks blocks. A lone block needs no cluster.
template <int kBlocks>
__device__ __forceinline__ void SyncCluster() {
  if constexpr (kBlocks == 1) {
    __syncthreads();
  } else {
    asm volatile("barrier.cluster.arrive;\n\tbarrier.cluster.wait;" ::: "memory");
  }
}

// Maps `shared` to the same address in the shared memory of the cluster's block `rank`.
template <int kBlocks, typename T>
__device__ __forceinline__ T* InBlockOfCluster(T* shared, int rank) {
  if constexpr (kBlocks > 1) asm("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(rank));
  return shared;
}

// Starts copying kBytes, 4 or 16, from global to shared memory; zeros take their place unless
// `exists`. Before sm_80 the copy is done when this returns.
template <int kBytes>
__device__ __forceinline__ void StartCopy(void* to, const void* from, bool exists = true) {
#if __CUDA_ARCH__ >= 800
  const unsigned address = SharedAddress(to);
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(exists ? 16 : 0)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from),
                 "r"(exists ? 4 : 0)
                 : "memory");
  }
#else
  using Piece = std::conditional_t<kBytes == 16, uint4, unsigned>;
  *static_cast<Piece*>(to) = exists ? *static_cast<const Piece*>(from) : Piece{};
#endif
}

// Commits the copies that this thread has started since the last call as one group.
__device__ __forceinline__ void EndCopyGroup() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all but the newest kPending of this thread's groups.
template <int kPending>
__device__ __forceinline__ void AwaitCopyGroups() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

}  // namespace reprofarm::cuda
