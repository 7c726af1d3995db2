// Reductions across a warp, or across each run of kLanes lanes in it. Every lane takes part and
// gets the result.
#pragma once

#include "kernels/math/scalar.h"

namespace reprofarm::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

// Combines neighbouring lanes first, then neighbouring pairs, and so on: the order of PairwiseSum.
template <int kLanes = kWarpSize, typename T, typename Combine>
__device__ __forceinline__ T WarpReduce(T value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

template <int kLanes = kWarpSize, typename T>
__device__ __forceinline__ T WarpSum(T value) {
  return WarpReduce<kLanes>(value, [](T a, T b) { return a + b; });
}

// No lane may hold a NaN.
template <int kLanes = kWarpSize, typename T>
__device__ __forceinline__ T WarpMax(T value) {
  return WarpReduce<kLanes>(value, [](T a, T b) { return b > a ? b : a; });
}

// Addition modulo 2^64 gives the same total in any order.
__device__ __forceinline__ void AtomicAdd(uint64_t* total, uint64_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(total), value);
}

}  // namespace reprofarm::cuda
