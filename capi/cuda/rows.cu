// The kernel of ReprofarmRows. A block takes one row, with more warps for a longer one.
#include <algorithm>

#include "capi/cuda/launchers.h"
#include "capi/math/rows.h"
#include "kernels/cuda/ptx/warp.cuh"

namespace reprofarm::capi {
namespace {

using cuda::kWarpSize;

constexpr int kMostWarps = 32;

struct BlockTeam {
  template <typename Visit>
  __device__ void ForEach(int64_t count, const Visit& visit) const {
#pragma unroll 4
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) visit(i);
  }
  __device__ uint32_t Max(uint32_t value) const {
    return cuda::WarpMax(ValueOfWarp(cuda::WarpMax(value)));
  }
  __device__ int64_t Sum(int64_t value) const {
    return cuda::WarpSum(ValueOfWarp(cuda::WarpSum(value)));
  }
  __device__ bool IsLeader() const { return threadIdx.x == 0; }

  // Each warp gives a value. Lane i gets that of warp i, or 0 if there is no such warp.
  template <typename T>
  __device__ static T ValueOfWarp(T value) {
    __shared__ T values[kMostWarps];
    const int lane = threadIdx.x % kWarpSize;
    __syncthreads();
    if (lane == 0) values[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    return lane < blockDim.x / kWarpSize ? values[lane] : 0;
  }
};

__global__ void __launch_bounds__(kMostWarps* kWarpSize)
    ApplyToRows(const __grid_constant__ ReprofarmRows job) {
  ApplyToRow(BlockTeam(), job, blockIdx.x);
}

}  // namespace

// Few rows cannot fill the GPU, so each is then spread over more threads.
void LaunchRows(const ReprofarmRows& job, const cuda::Queue& queue) {
  const int64_t elements_per_thread = job.rows < 256 ? 4 : 32;
  const int64_t warps =
      std::clamp<int64_t>(CeilDiv(job.columns, elements_per_thread * kWarpSize), 1, kMostWarps);
  cuda::Launch(queue, ApplyToRows, {dim3(job.rows), static_cast<int>(warps) * kWarpSize}, job);
}

}  // namespace reprofarm::capi
