// What the `tensor-*` products and their screens share: multiplying one stage in shared memory.
//
// A stage is a strip (see block/layout.h) of 128 rows of x, and then one of 128 rows of w. Each of
// a block's eight warps keeps the sums of 16 rows and all 128 columns.
#pragma once

#include <type_traits>

#include "kernels/cuda/block/layout.h"
#include "kernels/cuda/ptx/float_tensor.cuh"

namespace reprofarm::cuda {

inline constexpr int kStageRows = 128;
inline constexpr int kStageThreads = 256;
inline constexpr int kOperandStripBytes = kStageRows * kStripRowBytes;
inline constexpr int kStageBytes = 2 * kOperandStripBytes;
inline constexpr int kStageRuns = kStageRows / 8;

using StageSums = Sums[kStageRuns];

// The row and the column, in the tile, of this thread's sums[run][i].
__device__ __forceinline__ int RowOfSum(int i) {
  return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + i / 2 * 8;
}
__device__ __forceinline__ int ColumnOfSum(int run, int i) {
  return run * 8 + threadIdx.x % 4 * 2 + i % 2;
}

// Rounds the 16 bytes' worth of elements that `value_at` gives for 0, 1, 2...
template <TensorType kType, typename ValueAt>
__device__ __forceinline__ uint4 EncodeChunk(ValueAt value_at) {
  constexpr int kPerWord = 4 / ElementBytes(kType);
  uint32_t words[4] = {};
#pragma unroll
  for (int i = 0; i < 4 * kPerWord; ++i)
    words[i / kPerWord] |= EncodeAs(kType, value_at(i)) << (i % kPerWord * 32 / kPerWord);
  return {words[0], words[1], words[2], words[3]};
}

// Adds the stage's products to the sums, in ascending k. Whoever wrote the stage has called
// PublishToTensorCores.
template <TensorType kType, bool kUsesWgmma>
__device__ __forceinline__ void MultiplyStage(const std::byte* stage, StageSums& sums) {
  constexpr int kSteps = kRowChunks / 2;
  const std::byte* w = stage + kOperandStripBytes;
  if constexpr (kUsesWgmma) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    const uint64_t x_rows = DescribeStrip(stage + threadIdx.x / 128 * 64 * kStripRowBytes);
    Pin(sums);
    BeginProducts();
#pragma unroll
    for (int step = 0; step < kSteps; ++step)
      StartFloatProduct<kType>(sums, x_rows + 2 * step, DescribeStrip(w) + 2 * step);
    EndProducts();
    AwaitProducts<0>();
    Pin(sums);
#else
    __trap();
#endif
  } else {
    const int lane = threadIdx.x % 32;
#pragma unroll 1
    for (int step = 0; step < kSteps; ++step) {
      uint32_t a[4];
      LoadFourBlocks(stage + OffsetInStrip(threadIdx.x / 32 * 16 + lane % 16, 2 * step + lane / 16),
                     a);
#pragma unroll
      for (int run = 0; run < kStageRuns; run += 2) {
        uint32_t b[4];
        LoadFourBlocks(
            w + OffsetInStrip(run * 8 + lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2), b);
        MultiplyFloats<kType>(sums[run], a, b[0], b[1]);
        MultiplyFloats<kType>(sums[run + 1], a, b[2], b[3]);
      }
    }
  }
}

// Calls `visit` with the type as a constant, and returns what that does.
template <typename Visit>
auto WithType(TensorType type, Visit visit) {
  using enum TensorType;
  switch (type) {
    case kBf16:
      return visit(std::integral_constant<TensorType, kBf16>());
    case kF16:
      return visit(std::integral_constant<TensorType, kF16>());
    case kTf32:
      return visit(std::integral_constant<TensorType, kTf32>());
    case kE4m3:
      return visit(std::integral_constant<TensorType, kE4m3>());
    case kE5m2:
      break;
  }
  return visit(std::integral_constant<TensorType, kE5m2>());
}

}  // namespace reprofarm::cuda
