// The product for many rows of x. A block computes one tile of y through all of K. Registers hold
// the current segment's parts, which are added to the totals in shared memory after each segment.
#include "kernels/cuda/ordered/relay.cuh"
#include "kernels/cuda/ordered/tile.cuh"

namespace reprofarm::cuda {
namespace {

template <typename Shape>
struct TiledShared {
  static constexpr int kRunsPerRow = Shape::kThreadColumns / 4;
  static constexpr int kRuns = Shape::kThreadRows * kRunsPerRow;

  typename Shape::Stage stages[2];
  // Each thread touches only its own totals, so they need no barrier.
  float4 totals[kRuns][Shape::kThreads];
};

// Adds the range's segments to the totals. In this kernel a round is one segment.
template <DType kType, typename Shape>
__device__ __forceinline__ void AddSegments(const Product& product, const TileRange& range,
                                            TileParts<Shape>& parts, TiledShared<Shape>& shared) {
  const int steps =
      min(static_cast<int>(CeilDiv(product.x.columns, kStepDepth)), range.end * kStepsPerSegment);
  int step = range.begin * kStepsPerSegment;
  TileLoader<kType, Shape> loader(product, range.origin, threadIdx.x);
  if (step < steps) {
    loader.Fetch(step);
    loader.Stash(shared.stages[0]);
  }
  __syncthreads();
  while (step < steps) {
    const int segment_end = min(step + kStepsPerSegment, steps);
#pragma unroll 1
    for (; step < segment_end; ++step) {
      loader.Fetch(min(step + 1, steps - 1));
      parts.Accumulate(shared.stages[step % 2]);
      loader.Stash(shared.stages[(step + 1) % 2]);
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < shared.kRuns; ++i) {
      float4& total = shared.totals[i][threadIdx.x];
      total = AddFour(total, parts.Take(i / shared.kRunsPerRow, i % shared.kRunsPerRow));
    }
  }
}

template <DType kType, typename Shape, int kBlocksPerSm>
__global__ void __launch_bounds__(Shape::kThreads, kBlocksPerSm)
    GemmTiled(const Product product, const Relay relay) {
  using Shared = TiledShared<Shape>;
  extern __shared__ float4 dynamic_shared[];
  auto& shared = *reinterpret_cast<Shared*>(dynamic_shared);
  const auto total = [&](int i) -> float4& { return shared.totals[i][threadIdx.x]; };
  TileParts<Shape> parts(threadIdx.x);
  WaitForPreviousKernel();

  const int rounds = static_cast<int>(CeilDiv(product.x.columns, kSegment));
  ForEachTileRange<Shape>(product.y, relay, rounds, [&](const TileRange& range) {
    if (range.begin == 0) {
      for (int i = 0; i < Shared::kRuns; ++i) total(i) = {};
    } else {
      const auto handoff = TotalsHandoff<Shape>::Take(relay);
#pragma unroll 8
      for (int i = 0; i < Shared::kRuns; ++i)
        total(i) = handoff.Read(i * Shape::kThreads + threadIdx.x);
    }
    AddSegments<kType>(product, range, parts, shared);
    if (!range.finishes) {
      const auto handoff = TotalsHandoff<Shape>::ForNextBlock(relay);
#pragma unroll 4
      for (int i = 0; i < Shared::kRuns; ++i)
        handoff.Write(i * Shape::kThreads + threadIdx.x, total(i));
      return handoff.HandOn();
    }
#pragma unroll 2
    for (int i = 0; i < Shared::kRuns; ++i) {
      StoreFour(product, range.origin.m + parts.Row(i / Shared::kRunsPerRow),
                range.origin.n + parts.Column(i % Shared::kRunsPerRow), total(i));
    }
  });
}

template <typename Shape, int kBlocksPerSm>
GemmKernel Describe(KernelSpeed speed) {
  return {
      .name = Cat("tiled-", Shape::kRows, 'x', Shape::kColumns, '-', Shape::kThreadRows, 'x',
                  Shape::kThreadColumns),
      .tile_rows = Shape::kRows,
      .tile_columns = Shape::kColumns,
      .tile_depth = kSegment,
      .can_relay = true,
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
  return {Describe<TileShape<64, 128, 8, 8>, 3>({45.2, 1.49, 82})};
}

}  // namespace reprofarm::cuda
