// Rounds the operands of an `integer` product, and cuts them into digits.
#include <algorithm>

#include "kernels/cuda/integer/gemm.h"
#include "kernels/cuda/ordered/common.cuh"

namespace reprofarm::cuda {
namespace {

constexpr int kWeightThreads = 256;
constexpr int kMaxSliceThreads = 1024;
// A thread keeps this many runs of four elements in registers, and reads any further ones twice.
constexpr int kHeldRuns = 4;

// One warp finds the exponent of one row of w.
__global__ void FindWeightExponents(Tensor from, int32_t* exponents) {
  WaitForPreviousKernel();
  const int64_t n = (int64_t{blockIdx.x} * kWeightThreads + threadIdx.x) / kWarpSize;
  if (n >= from.rows) return;
  uint32_t largest = 0;
#pragma unroll 4
  for (int64_t k = threadIdx.x % kWarpSize; k < from.columns; k += kWarpSize) {
    largest = max(largest, MagnitudeBits(from.Load(n, k)));
  }
  exponents[n] = RowExponent(WarpMax(largest), kWeightBits);
}

// A block takes a stage of a panel, and a thread one k of some of its rows.
__global__ void SliceWeights(Tensor from, WeightDigits to) {
  WaitForPreviousKernel();
  const int64_t first = blockIdx.x / to.stages * kIntegerPanel;
  const int64_t k = blockIdx.x % to.stages * kStageDepth + threadIdx.x % kStageDepth;
  if (k >= from.columns) return;
  uint64_t checksum = 0;
  for (int64_t n = first + threadIdx.x / kStageDepth; n < min(first + kIntegerPanel, from.rows);
       n += kWeightThreads / kStageDepth) {
    int32_t integer = RowScale::Of(to.parts.exponents[n]).Round(from.Load(n, k));
    checksum += CheckFactor(n) * integer;
    uint8_t* low = to.LowDigit(n, k);
    low[0] = TakeDigit(integer);
    low[kWeightDigitBytes] = TakeDigit(integer);
  }
  AtomicAdd(&to.parts.checksums[k], checksum);
}

// Reduces over the block, and gives every thread the result. `identity` pads the missing warps.
template <typename T, typename Combine>
__device__ __forceinline__ T BlockReduce(T value, T identity, Combine combine) {
  __shared__ T of_warp[kMaxSliceThreads / kWarpSize];
  const unsigned lane = threadIdx.x % kWarpSize;
  value = WarpReduce(value, combine);
  if (lane == 0) of_warp[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  return WarpReduce(lane < blockDim.x / kWarpSize ? of_warp[lane] : identity, combine);
}

// Stores the digits of elements k to k + 3 of this block's row. Returns their share of the row's
// checksum, or 0 if `checksums` is null.
__device__ __forceinline__ uint64_t SliceRun(float4 run, const RowScale& scale, int k,
                                             const ActivationDigits& to,
                                             const uint64_t* checksums) {
  int32_t integers[4] = {scale.Round(run.x), scale.Round(run.y), scale.Round(run.z),
                         scale.Round(run.w)};
  uint64_t checksum = 0;
  if (checksums != nullptr) {
#pragma unroll
    for (int i = 0; i < 4; ++i) checksum += checksums[k + i] * integers[i];
  }
  uint8_t* place = to.Group(k >> kStageShift, blockIdx.x / kAtomRows) +
                   OffsetInAtom(blockIdx.x % kAtomRows, k & (kStageDepth - 1));
#pragma unroll
  for (int digit = 0; digit < kActivationDigits; ++digit) {
    *reinterpret_cast<uchar4*>(place + digit * kAtomBytes) = {
        TakeDigit(integers[0]), TakeDigit(integers[1]), TakeDigit(integers[2]),
        TakeDigit(integers[3])};
  }
  return checksum;
}

// A block takes a row of x. The rest of its last stage may hold anything, since the weights there
// are zeros.
__global__ void __launch_bounds__(kMaxSliceThreads)
    SliceRows(Matrix x, ActivationDigits to, const uint64_t* checksums, uint64_t* residuals) {
  // The product may start now: it waits for this kernel, and thereby for the one before.
  AllowNextKernel();
  WaitForPreviousKernel();
  const int depth = static_cast<int>(x.columns);
  const int first = 4 * threadIdx.x;
  const int step = 4 * blockDim.x;
  const float* row = x.Row(blockIdx.x);
  const bool is_aligned = HasAlignedRows(x);
  const auto load = [&](int k) {
    if (!is_aligned) return LoadRaggedFour(row + k, depth - k);
    return k < depth ? *reinterpret_cast<const float4*>(row + k) : float4{};
  };
  float4 held[kHeldRuns];
#pragma unroll
  for (int i = 0; i < kHeldRuns; ++i) held[i] = load(first + i * step);
  const auto for_each_run = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < kHeldRuns; ++i) {
      if (first + i * step < depth) visit(held[i], first + i * step);
    }
#pragma unroll 1
    for (int k = first + kHeldRuns * step; k < depth; k += step) visit(load(k), k);
  };

  uint32_t largest = 0;
  for_each_run([&](float4 run, int) {
    largest = max(max(largest, max(MagnitudeBits(run.x), MagnitudeBits(run.y))),
                  max(MagnitudeBits(run.z), MagnitudeBits(run.w)));
  });
  largest = BlockReduce(largest, 0U, [](uint32_t a, uint32_t b) { return max(a, b); });
  const int32_t exponent = RowExponent(largest, kActivationBits);
  if (threadIdx.x == 0) to.exponents[blockIdx.x] = exponent;

  const RowScale scale = RowScale::Of(exponent);
  uint64_t checksum = 0;
  for_each_run([&](float4 run, int k) { checksum += SliceRun(run, scale, k, to, checksums); });
  if (residuals == nullptr) return;
  checksum = BlockReduce(checksum, uint64_t{0}, [](uint64_t a, uint64_t b) { return a + b; });
  if (threadIdx.x == 0) residuals[blockIdx.x] = 0 - checksum;
}

}  // namespace

void RoundWeights(const Tensor& from, const Tensor& to, const Queue& queue) {
  if (to.rows == 0 || to.columns == 0) return;
  const WeightDigits digits(to);
  Launch(queue, FindWeightExponents,
         {dim3(CeilDiv(to.rows * kWarpSize, kWeightThreads)), kWeightThreads}, from,
         digits.parts.exponents);
  Launch(queue, SliceWeights,
         {dim3(CeilDiv(to.rows, kIntegerPanel) * digits.stages), kWeightThreads}, from, digits);
}

void SliceActivations(const IntegerJob& job, const Queue& queue) {
  const Matrix& x = job.product.x;
  uint64_t* residuals = job.product.check.residuals;
  const int64_t warps = std::clamp<int64_t>(CeilDiv(x.columns, 4 * kHeldRuns * kWarpSize), 1,
                                            kMaxSliceThreads / kWarpSize);
  Launch(queue, SliceRows, {dim3(x.rows), static_cast<int>(warps * kWarpSize)}, x, job.x,
         residuals == nullptr ? nullptr : job.w.parts.checksums, residuals);
}

}  // namespace reprofarm::cuda
