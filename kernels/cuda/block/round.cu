// Rounds the operands of a `block` product.
#include "kernels/cuda/block/gemm.h"
#include "kernels/cuda/block/rounding.cuh"
#include "kernels/cuda/ptx/basic.cuh"

namespace reprofarm::cuda {
namespace {

constexpr int kWarps = 8;

// A warp takes a row, and reads it three times: for its largest element, for its largest block, and
// to round it.
__global__ void __launch_bounds__(kWarps* kWarpSize) RoundWeightRows(Tensor from, Tensor to) {
  WaitForPreviousKernel();
  const int64_t row = int64_t{blockIdx.x} * kWarps + threadIdx.x / kWarpSize;
  if (row >= from.rows) return;
  Chunk chunk[1];
  const auto for_each_block = [&](auto visit) {
    for (int block = 0; block < CeilDiv(from.columns, kBlockDepth); ++block) {
      const int column = ChunkColumn(block);
#pragma unroll
      for (int i = 0; i < kChunkElements; ++i)
        chunk[0][i] = column + i < from.columns ? from.Load(row, column + i) : 0.0F;
      visit(column);
    }
  };
  uint32_t largest = 0;
  for_each_block([&](int) { largest = max(largest, LargestMagnitude<kWarpSize>(chunk)); });
  const NormBound bound(largest);
  uint32_t squares = 0;
  for_each_block([&](int) { squares = max(squares, SumOfSquares<kWarpSize>(bound, chunk)); });
  const Rounding rounding = bound.ToRounding(squares);
  for_each_block([&](int column) { StoreChunk(to, row, column, RoundChunk(rounding, chunk[0])); });
  if (threadIdx.x % kWarpSize == 0) to.scales[row] = rounding.scale;
}

// A warp makes one block of one row of the operation's output from y, and rounds it. Neighbouring
// warps take neighbouring rows. kNone stands for y itself.
template <Elementwise::Kind kKind>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    RoundOutputs(Matrix y, Elementwise operation, RoundedX x) {
  constexpr int kArity =
      kKind == Elementwise::Kind::kGate || kKind == Elementwise::Kind::kClampedGate ? 2 : 1;
  AllowNextKernel();
  WaitForPreviousKernel();
  const int64_t warp = int64_t{blockIdx.x} * kWarps + threadIdx.x / kWarpSize;
  const int64_t row = int64_t{blockIdx.x / x.blocks} * kWarps + warp % kWarps;
  const int block = blockIdx.x % x.blocks;
  if (row >= y.rows) return;
  const int64_t first = int64_t{ChunkColumn(block)} * kArity;
  Chunk inputs[kArity];
#pragma unroll
  for (int c = 0; c < kArity; ++c) {
    const int64_t column = first + c * kChunkElements;
    LoadChunk(y.Row(row) + column, y.columns - column, inputs[c]);
  }
  if constexpr (kKind == Elementwise::Kind::kNone) {
    StoreRoundedBlock(x, row, block, inputs);
  } else {
    // All activations make zeros of the zeros beyond the row's end.
    operation.kind = kKind;
    Chunk outputs[1];
#pragma unroll
    for (int i = 0; i < kChunkElements; ++i) {
      const float* pair = &inputs[i * kArity / kChunkElements][i * kArity % kChunkElements];
      operation.Apply(pair[0], pair[kArity - 1], outputs[0][i]);
    }
    StoreRoundedBlock(x, row, block, outputs);
  }
}

}  // namespace

void RoundBlockWeights(const Tensor& from, const Tensor& to, const Queue& queue) {
  if (from.rows == 0) return;
  Launch(queue, RoundWeightRows, {dim3(CeilDiv(from.rows, kWarps)), kWarps * kWarpSize}, from, to);
}

void RoundBlocks(const Matrix& y, const Elementwise& operation, void* rounded, const Queue& queue) {
  using enum Elementwise::Kind;
  const RoundedX x(rounded, operation.kind == kNone ? y : operation.out);
  if (y.Elements() == 0) return;
  const auto launch = [&](auto kernel) {
    Launch(queue, kernel, {dim3(CeilDiv(y.rows, kWarps) * x.blocks), kWarps * kWarpSize}, y,
           operation, x);
  };
  switch (operation.kind) {
    case kNone:
      return launch(RoundOutputs<kNone>);
    case kActivate:
      return launch(RoundOutputs<kActivate>);
    case kGate:
      return launch(RoundOutputs<kGate>);
    case kClampedGate:
      return launch(RoundOutputs<kClampedGate>);
    case kTimesActivated:
    case kTimesSigmoid:
    case kAdd:
    case kScale:
    case kCap:
      break;
  }
  throw Error(ErrorKind::kInternal, "only an activation can round its output");
}

}  // namespace reprofarm::cuda
