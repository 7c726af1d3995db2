// The product where y has too few large tiles to fill the GPU. A block computes one small tile, and
// its warps each take a different segment of it. After each round the parts meet in shared memory,
// where they are added to the totals in ascending order.
#include "kernels/cuda/gemm_tile.cuh"

namespace reprofarm::cuda {
namespace {

// A warp's shared memory holds its operands during a round and its parts after it.
template <typename Shape>
union WarpShared {
  typename Shape::Stage stage;
  float4 parts[Shape::kRows * Shape::kColumns / 4];
};

template <DType kType, typename Shape, int kWarps, int kBlocksPerSm>
__global__ void __launch_bounds__(kWarps* kWarpSize, kBlocksPerSm)
    GemmSplit(const Product product) {
  static_assert(Shape::kThreads == kWarpSize);
  constexpr int kThreads = kWarps * kWarpSize;
  constexpr int kRunsAcross = Shape::kColumns / 4;
  constexpr int kRuns = Shape::kRows * kRunsAcross;
  constexpr int kRunsPerThread = CeilDiv(kRuns, kThreads);
  extern __shared__ float4 dynamic_shared[];
  auto* shared = reinterpret_cast<WarpShared<Shape>*>(dynamic_shared);
  const TileOrigin origin = BlockOrigin(product.y, Shape::kRows, Shape::kColumns);
  const int warp = threadIdx.x / kWarpSize;
  const int steps = static_cast<int>(CeilDiv(product.x.columns, kStepDepth));
  const int segments = static_cast<int>(CeilDiv(steps, kStepsPerSegment));
  TileLoader<kType, Shape> loader(product, origin, threadIdx.x);
  TileParts<Shape> parts(threadIdx.x);
  float4 totals[kRunsPerThread] = {};

  AwaitOperands();
  if (warp < segments) loader.Fetch(warp * kStepsPerSegment);
  for (int first = 0; first < segments; first += kWarps) {
    const int begin = (first + warp) * kStepsPerSegment;
    const int end = min(begin + kStepsPerSegment, steps);
#pragma unroll 1
    for (int step = begin; step < end; ++step) {
      loader.Stash(shared[warp].stage);
      __syncwarp();
      const int next = step + 1 < end ? step + 1 : begin + kWarps * kStepsPerSegment;
      if (next < steps) loader.Fetch(next);
      parts.Accumulate(shared[warp].stage);
      __syncwarp();
    }
#pragma unroll
    for (int r = 0; r < Shape::kThreadRows; ++r) {
#pragma unroll
      for (int run = 0; run < parts.kRunsPerRow; ++run) {
        shared[warp].parts[parts.Row(r) * kRunsAcross + parts.Column(run) / 4] = parts.Take(r, run);
      }
    }
    __syncthreads();
    // A warp with no segment left gives parts of +0, which change no total.
#pragma unroll
    for (int i = 0; i < kRunsPerThread; ++i) {
      const int run = i * kThreads + threadIdx.x;
      if (run >= kRuns) break;
#pragma unroll
      for (int w = 0; w < kWarps; ++w) totals[i] = AddFour(totals[i], shared[w].parts[run]);
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < kRunsPerThread; ++i) {
    const int run = i * kThreads + threadIdx.x;
    if (run >= kRuns) break;
    StoreFour(product, origin.m + run / kRunsAcross, origin.n + run % kRunsAcross * 4, totals[i]);
  }
}

template <int kRows, int kColumns, int kWarps, int kBlocksPerSm>
GemmKernel Describe(KernelSpeed speed) {
  using Shape = TileShape<kRows, kColumns, kRows / kLaneRows, kColumns / kLaneColumns>;
  return {.name = Cat("split-", kRows, 'x', kColumns, '-', kWarps),
          .tile_rows = kRows,
          .tile_columns = kColumns,
          .tile_depth = kWarps * kSegment,
          .speed = speed,
          .blocks_per_multiprocessor = kBlocksPerSm,
          .threads = kWarps * kWarpSize,
          .shared_bytes = kWarps * sizeof(WarpShared<Shape>),
          .functions = {
              reinterpret_cast<const void*>(GemmSplit<DType::kF32, Shape, kWarps, kBlocksPerSm>),
              reinterpret_cast<const void*>(GemmSplit<DType::kBf16, Shape, kWarps, kBlocksPerSm>),
              reinterpret_cast<const void*>(GemmSplit<DType::kF16, Shape, kWarps, kBlocksPerSm>)}};
}

}  // namespace

std::vector<GemmKernel> SplitKernels() {
  return {Describe<16, 64, 8, 2>({32.7, 1.1}), Describe<32, 64, 8, 1>({36.5, 1.0})};
}

}  // namespace reprofarm::cuda
