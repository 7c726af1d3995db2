// One block normalises one row. Its threads are the kNormLanes interleaved sums of the definition.
#include "kernels/cuda/ops.h"
#include "kernels/cuda/warp.cuh"

namespace reprofarm::cuda {
namespace {

constexpr int kWarps = kNormLanes / kWarpSize;

__global__ void __launch_bounds__(kNormLanes)
    RmsNormRows(Matrix x, const float* __restrict__ gain, float epsilon, Matrix out) {
  __shared__ float warp_sums[kWarps];
  const float* __restrict__ values = x.Row(blockIdx.x);
  float* __restrict__ results = out.Row(blockIdx.x);
  const int columns = static_cast<int>(x.columns);

  float squares = 0.0F;
#pragma unroll 8
  for (int i = threadIdx.x; i < columns; i += kNormLanes) {
    squares = Fma(values[i], values[i], squares);
  }
  squares = WarpSum(squares);
  if (threadIdx.x % kWarpSize == 0) warp_sums[threadIdx.x / kWarpSize] = squares;
  __syncthreads();
  // The spare lanes add +0 to a sum of squares, which changes nothing.
  const int lane = threadIdx.x % kWarpSize;
  const float inverse_rms =
      InverseRms(WarpSum(lane < kWarps ? warp_sums[lane] : 0.0F), columns, epsilon);
#pragma unroll 8
  for (int i = threadIdx.x; i < columns; i += kNormLanes) {
    results[i] = Normalized(values[i], inverse_rms, gain[i]);
  }
}

}  // namespace

void RmsNorm(const Matrix& x, const float* gain, float epsilon, const Matrix& out,
             cudaStream_t stream) {
  RmsNormRows<<<x.rows, kNormLanes, 0, stream>>>(x, gain, epsilon, out);
  Check(cudaGetLastError(), "launch a norm");
}

}  // namespace reprofarm::cuda
