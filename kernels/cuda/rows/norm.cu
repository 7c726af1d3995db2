// One block normalises one row, or one part of it. Each thread computes one of the kNormLanes
// interleaved sums.
#include "kernels/cuda/block/rounding.cuh"
#include "kernels/cuda/ptx/basic.cuh"
#include "kernels/cuda/ptx/warp.cuh"
#include "kernels/cuda/runtime/ops.h"

namespace reprofarm::cuda {
namespace {

constexpr int kWarps = kNormLanes / kWarpSize;
// A thread keeps this many of its elements in registers, and rereads any further ones in each pass.
constexpr int kHeld = 16;
constexpr int kMostWaiting = 8192;

// The PairwiseSum of every thread's value.
__device__ __forceinline__ float BlockSum(float value, float (&warp_sums)[kWarps]) {
  value = WarpSum(value);
  if (threadIdx.x % kWarpSize == 0) warp_sums[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  return WarpSum<kWarps>(warp_sums[threadIdx.x % kWarps]);
}

__device__ __forceinline__ int Column(int i) { return i * kNormLanes + threadIdx.x; }

__device__ __forceinline__ void Hold(const float* row, int columns, float (&held)[kHeld]) {
#pragma unroll
  for (int i = 0; i < kHeld; ++i) held[i] = row[min(Column(i), columns - 1)];
}

// With kRounds, the warps then round the row for a `block` product. It waits for them in shared
// memory, or in `out` if it is longer than kMostWaiting.
template <bool kCenters, bool kRounds>
__global__ void __launch_bounds__(kNormLanes)
    NormalizeRows(Matrix x, Norm norm, Matrix out, RoundedX rounded) {
  extern __shared__ __align__(16) float waiting[];
  __shared__ float sums[kWarps];
  __shared__ float square_sums[kWarps];
  const int columns = static_cast<int>(norm.Width(x));
  const float* row = norm.Part(x, blockIdx.x, blockIdx.y);
  float gains[kHeld];
  float values[kHeld];
  if constexpr (kRounds) AllowNextKernel();
  Hold(norm.gain, columns, gains);  // No overlapping kernel writes weights.
  WaitForPreviousKernel();
  Hold(row, columns, values);
  // Visits this thread's elements in ascending order, each with its gain and its column.
  const auto for_each = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (Column(i) < columns) visit(values[i], gains[i], Column(i));
    }
#pragma unroll 4
    for (int c = Column(kHeld); c < columns; c += kNormLanes) visit(row[c], norm.gain[c], c);
  };

  float mean = 0.0F;
  if constexpr (kCenters) {
    for_each([&](float value, float, int) { mean += value; });
    mean = BlockSum(mean, sums) / static_cast<float>(columns);
  }
  float squares = 0.0F;
  for_each([&](float value, float, int) { squares = Fma(value - mean, value - mean, squares); });
  const float inverse_rms = InverseRms(BlockSum(squares, square_sums), columns, norm.epsilon);
  float* results =
      kRounds && columns <= kMostWaiting ? waiting : norm.Part(out, blockIdx.x, blockIdx.y);
  for_each([&](float value, float gain, int column) {
    const float scaled = Normalized(value - mean, inverse_rms, gain);
    results[column] = kCenters ? Canonical(scaled + norm.bias[column]) : scaled;
  });
  if constexpr (kRounds) {
    __syncthreads();
#pragma unroll 2
    for (int block = threadIdx.x / kWarpSize; block < rounded.blocks; block += kWarps) {
      Chunk chunk[1];
      LoadChunk(results + ChunkColumn(block), columns - ChunkColumn(block), chunk[0]);
      StoreRoundedBlock(rounded, blockIdx.x, block, chunk);
    }
  }
}

}  // namespace

void Normalize(const Matrix& x, const Norm& norm, const Matrix& out, const Queue& queue) {
  const bool centers = norm.bias != nullptr;
  const bool rounds = norm.rounded != nullptr;
  const auto kernel = rounds ? (centers ? NormalizeRows<true, true> : NormalizeRows<false, true>)
                             : (centers ? NormalizeRows<true, false> : NormalizeRows<false, false>);
  const size_t waiting_bytes = rounds && x.columns <= kMostWaiting ? x.columns * sizeof(float) : 0;
  Launch(queue, kernel, {dim3(x.rows, norm.parts), kNormLanes, waiting_bytes}, x, norm, out,
         RoundedX(norm.rounded, out));
}

}  // namespace reprofarm::cuda
