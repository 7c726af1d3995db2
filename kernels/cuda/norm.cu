// One block normalises one row. Its threads are the kNormLanes interleaved sums of the definition.
#include "kernels/cuda/ops.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/warp.cuh"

namespace reprofarm::cuda {
namespace {

constexpr int kWarps = kNormLanes / kWarpSize;
// A thread reads so many elements at once. A row of one such batch stays in registers.
constexpr int kBatch = 16;

// The PairwiseSum of every thread's value.
__device__ __forceinline__ float BlockSum(float value, float (&warp_sums)[kWarps]) {
  value = WarpSum(value);
  if (threadIdx.x % kWarpSize == 0) warp_sums[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  return WarpSum<kWarps>(warp_sums[threadIdx.x % kWarps]);
}

// One thread's elements of a row.
class Lane {
 public:
  __device__ Lane(const float* row, int columns) : row_(row), columns_(columns) { Read(0); }

  // Calls `visit` with each element and its index, ascending.
  template <typename Visit>
  __device__ __forceinline__ void ForEach(Visit visit) {
    for (int first = 0; first < columns_; first += kBatch * kNormLanes) {
      if (columns_ > kBatch * kNormLanes) Read(first);
#pragma unroll
      for (int b = 0; b < kBatch; ++b) {
        if (Index(first, b) < columns_) visit(values_[b], Index(first, b));
      }
    }
  }

 private:
  __device__ static int Index(int first, int b) { return first + b * kNormLanes + threadIdx.x; }

  __device__ __forceinline__ void Read(int first) {
#pragma unroll
    for (int b = 0; b < kBatch; ++b) values_[b] = row_[min(Index(first, b), columns_ - 1)];
  }

  const float* row_;
  int columns_;
  float values_[kBatch];
};

template <bool kCenters>
__global__ void __launch_bounds__(kNormLanes)
    NormalizeRows(Matrix x, const float* __restrict__ gain, const float* __restrict__ bias,
                  float epsilon, Matrix out) {
  __shared__ float sums[kWarps];
  __shared__ float square_sums[kWarps];
  constexpr int kLineFloats = kCacheLineBytes / sizeof(float);
  if (threadIdx.x * kLineFloats < x.columns) PrefetchToL2(gain + threadIdx.x * kLineFloats);
  AwaitOperands();
  Lane lane(x.Row(blockIdx.x), static_cast<int>(x.columns));

  float mean = 0.0F;
  if constexpr (kCenters) {
    lane.ForEach([&](float value, int) { mean += value; });
    mean = BlockSum(mean, sums) / static_cast<float>(x.columns);
  }
  float squares = 0.0F;
  lane.ForEach([&](float value, int) { squares = Fma(value - mean, value - mean, squares); });
  const float inverse_rms = InverseRms(BlockSum(squares, square_sums), x.columns, epsilon);
  const Norm norm{.gain = gain, .bias = kCenters ? bias : nullptr};
  float* __restrict__ results = out.Row(blockIdx.x);
  lane.ForEach([&](float value, int i) { results[i] = norm.Finish(value - mean, inverse_rms, i); });
}

}  // namespace

void Normalize(const Matrix& x, const Norm& norm, const Matrix& out, const Queue& queue) {
  Launch(queue, norm.bias == nullptr ? NormalizeRows<false> : NormalizeRows<true>,
         {dim3(x.rows), kNormLanes}, x, norm.gain, norm.bias, norm.epsilon, out);
}

}  // namespace reprofarm::cuda
