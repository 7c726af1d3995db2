// The product for many rows of x. A block computes one tile of y through all of K. Registers hold
// the current segment's parts; the totals wait in shared memory and take them once a segment.
#include "kernels/cuda/gemm_tile.cuh"

namespace reprofarm::cuda {
namespace {

template <typename Shape>
struct TiledShared {
  typename Shape::Stage stages[2];
  // Each thread keeps to its own, so they need no barrier.
  float4 totals[Shape::kThreadRows][Shape::kThreadColumns / 4][Shape::kThreads];
};

template <DType kType, typename Shape, int kBlocksPerSm>
__global__ void __launch_bounds__(Shape::kThreads, kBlocksPerSm) GemmTiled(const Product product) {
  extern __shared__ float4 dynamic_shared[];
  auto& shared = *reinterpret_cast<TiledShared<Shape>*>(dynamic_shared);
  const TileOrigin origin = BlockOrigin(product.y, Shape::kRows, Shape::kColumns);
  const int steps = static_cast<int>(CeilDiv(product.x.columns, kStepDepth));
  TileLoader<kType, Shape> loader(product, origin, threadIdx.x);
  TileParts<Shape> parts(threadIdx.x);
  const auto for_each_total = [&](auto visit) {
#pragma unroll
    for (int r = 0; r < Shape::kThreadRows; ++r) {
#pragma unroll
      for (int run = 0; run < parts.kRunsPerRow; ++run) {
        visit(r, run, shared.totals[r][run][threadIdx.x]);
      }
    }
  };

  for_each_total([](int, int, float4& total) { total = {}; });
  AwaitOperands();
  if (steps > 0) {
    loader.Fetch(0);
    loader.Stash(shared.stages[0]);
  }
  __syncthreads();
  for (int step = 0; step < steps;) {
    const int segment_end = min(step + kStepsPerSegment, steps);
#pragma unroll 1
    for (; step < segment_end; ++step) {
      loader.Fetch(min(step + 1, steps - 1));
      parts.Accumulate(shared.stages[step % 2]);
      loader.Stash(shared.stages[(step + 1) % 2]);
      __syncthreads();
    }
    for_each_total(
        [&](int r, int run, float4& total) { total = AddFour(total, parts.Take(r, run)); });
  }
#pragma unroll 1
  for (int r = 0; r < Shape::kThreadRows; ++r) {
    for (int run = 0; run < parts.kRunsPerRow; ++run) {
      StoreFour(product, origin.m + parts.Row(r), origin.n + parts.Column(run),
                shared.totals[r][run][threadIdx.x]);
    }
  }
}

template <typename Shape, int kBlocksPerSm>
GemmKernel Describe(KernelSpeed speed) {
  return {
      .name = Cat("tiled-", Shape::kRows, 'x', Shape::kColumns, '-', Shape::kThreadRows, 'x',
                  Shape::kThreadColumns),
      .tile_rows = Shape::kRows,
      .tile_columns = Shape::kColumns,
      .tile_depth = kStepDepth,
      .speed = speed,
      .blocks_per_multiprocessor = kBlocksPerSm,
      .threads = Shape::kThreads,
      .shared_bytes = sizeof(TiledShared<Shape>),
      .functions = {reinterpret_cast<const void*>(GemmTiled<DType::kF32, Shape, kBlocksPerSm>),
                    reinterpret_cast<const void*>(GemmTiled<DType::kBf16, Shape, kBlocksPerSm>),
                    reinterpret_cast<const void*>(GemmTiled<DType::kF16, Shape, kBlocksPerSm>)}};
}

}  // namespace

std::vector<GemmKernel> TiledKernels() {
  return {Describe<TileShape<64, 128, 8, 8>, 3>({45.0, 1.55}),
          Describe<TileShape<128, 256, 16, 8>, 1>({44.8, 1.0})};
}

}  // namespace reprofarm::cuda
