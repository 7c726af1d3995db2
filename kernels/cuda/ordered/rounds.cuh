// The common loop of the products in which a block is divided into teams of threads. In a round,
// each team sums a different segment of one tile. The teams' partial sums, or parts, are then added
// to the totals in ascending order, as the arithmetic requires.
//
// With kBlocks above 1, the blocks of a cluster share a tile. They take turns with its segments,
// and each adds up a share of its totals.
//
// A Team<DType> has a `Shape`, and a `Shared` with row-major `float4 parts[]`. It is constructed
// for the segments of a Stride, and each call of SumNext stores the next segment's parts there.
// After the last segment it stores +0, which changes no total.
#pragma once

#include "kernels/cuda/ordered/relay.cuh"

namespace reprofarm::cuda {

// The segments that start at `begin`, `begin + step` and so on, as far as k is below `end`.
struct Stride {
  int begin;
  int step;
  int end;
};

template <typename Team, int kTeams, int kBlocks>
__device__ __forceinline__ void MultiplyRange(const Product& product, const Relay& relay,
                                              const TileRange& range) {
  using Shape = typename Team::Shape;
  constexpr int kThreads = kTeams * Shape::kThreads;
  constexpr int kRoundDepth = kBlocks * kTeams * kSegment;
  constexpr int kRunsAcross = Shape::kColumns / 4;
  constexpr int kRuns = Shape::kRows * kRunsAcross / kBlocks;
  constexpr int kTotals = CeilDiv(kRuns, kThreads);
  extern __shared__ float4 dynamic_shared[];
  auto* shared = reinterpret_cast<typename Team::Shared*>(dynamic_shared);
  const int rank = blockIdx.x % kBlocks;
  const int index = threadIdx.x / Shape::kThreads;

  float4 totals[kTotals] = {};
  const auto for_each_total = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < kTotals; ++i) {
      if (const int run = i * kThreads + threadIdx.x; kRuns % kThreads == 0 || run < kRuns)
        visit(rank * kRuns + run, totals[i]);
    }
  };
  const Stride stride = {range.begin * kRoundDepth + (index * kBlocks + rank) * kSegment,
                         kRoundDepth,
                         min(static_cast<int>(product.x.columns), range.end * kRoundDepth)};
  Team team(product, range.origin, stride, shared[index]);
  if (range.begin > 0) {
    const auto handoff = TotalsHandoff<Shape>::Take(relay);
    for_each_total([&](int run, float4& total) { total = handoff.Read(run); });
  }
  for (int round = range.begin; round < range.end; ++round) {
    team.SumNext();
    SyncCluster<kBlocks>();
    for_each_total([&](int run, float4& total) {
#pragma unroll
      for (int s = 0; s < kTeams * kBlocks; ++s) {
        total =
            AddFour(total, InBlockOfCluster<kBlocks>(shared, s % kBlocks)[s / kBlocks].parts[run]);
      }
    });
    SyncCluster<kBlocks>();
  }
  if (!range.finishes) {
    const auto handoff = TotalsHandoff<Shape>::ForNextBlock(relay);
    for_each_total([&](int run, float4& total) { handoff.Write(run, total); });
    return handoff.HandOn();
  }
  for_each_total([&](int run, float4& total) {
    StoreFour(product, range.origin.m + run / kRunsAcross, range.origin.n + run % kRunsAcross * 4,
              total);
  });
}

template <typename Team, int kTeams, int kBlocksPerSm, int kBlocks>
__global__ void __launch_bounds__(kTeams* Team::Shape::kThreads, kBlocksPerSm)
    GemmInRounds(const Product product, const Relay relay) {
  using Shape = typename Team::Shape;
  const int rounds = static_cast<int>(CeilDiv(product.x.columns, kBlocks * kTeams * kSegment));
  WaitForPreviousKernel();
  if constexpr (kBlocks == 1) {
    ForEachTileRange<Shape>(product.y, relay, rounds, [&](const TileRange& range) {
      MultiplyRange<Team, kTeams, 1>(product, relay, range);
    });
  } else if constexpr (kHasClusters) {
    const TileOrigin origin =
        TileOriginOf(blockIdx.x / kBlocks, product.y, Shape::kRows, Shape::kColumns);
    MultiplyRange<Team, kTeams, kBlocks>(product, relay, {origin, 0, rounds, true});
  }
}

template <template <DType, typename> typename Team, typename Shape, int kTeams, int kBlocksPerSm,
          int kBlocks = 1>
GemmKernel DescribeRounds(std::string_view family, KernelSpeed speed) {
  const auto address = [](auto* kernel) { return reinterpret_cast<const void*>(kernel); };
  return {.name = Cat(family, '-', Shape::kRows, 'x', Shape::kColumns, '-', Shape::kThreadRows, 'x',
                      Shape::kThreadColumns, '-', kBlocks * kTeams),
          .tile_rows = Shape::kRows,
          .tile_columns = Shape::kColumns,
          .tile_depth = kBlocks * kTeams * kSegment,
          .tile_blocks = kBlocks,
          .can_relay = kBlocks == 1,
          .speed = speed,
          .blocks_per_multiprocessor = kBlocksPerSm,
          .threads = kTeams * Shape::kThreads,
          .shared_bytes = kTeams * sizeof(typename Team<DType::kBf16, Shape>::Shared),
          .functions = {
              address(GemmInRounds<Team<DType::kF32, Shape>, kTeams, kBlocksPerSm, kBlocks>),
              address(GemmInRounds<Team<DType::kBf16, Shape>, kTeams, kBlocksPerSm, kBlocks>),
              address(GemmInRounds<Team<DType::kF16, Shape>, kTeams, kBlocksPerSm, kBlocks>)}};
}

}  // namespace reprofarm::cuda
