// The frame of the products in which a block's teams each take a different segment of one tile.
// After each round their parts meet in shared memory, where they are added to the totals in
// ascending order.
//
// A Team<DType> has a `Shape`, and a `Shared` with row-major `float4 parts[]`. It is made for the
// segments in a Stride, and each call of its SumNext leaves the next one's parts there. Past the
// last it gives parts of +0, which change no total.
#pragma once

#include "kernels/cuda/gemm_relay.cuh"

namespace reprofarm::cuda {

// The segments that start at `begin`, `begin + step` and so on, as far as k is below `end`.
struct Stride {
  int begin;
  int step;
  int end;
};

template <typename Team, int kTeams, int kBlocksPerSm>
__global__ void __launch_bounds__(kTeams* Team::Shape::kThreads, kBlocksPerSm)
    GemmInRounds(const Product product, const Relay relay) {
  using Shape = typename Team::Shape;
  constexpr int kThreads = kTeams * Shape::kThreads;
  constexpr int kRoundDepth = kTeams * kSegment;
  constexpr int kRunsAcross = Shape::kColumns / 4;
  constexpr int kRuns = Shape::kRows * kRunsAcross;
  constexpr int kTotals = CeilDiv(kRuns, kThreads);
  extern __shared__ float4 dynamic_shared[];
  auto* shared = reinterpret_cast<typename Team::Shared*>(dynamic_shared);
  const int index = threadIdx.x / Shape::kThreads;
  const int depth = static_cast<int>(product.x.columns);
  AwaitOperands();

  ForEachLeg<Shape>(
      product.y, relay, static_cast<int>(CeilDiv(depth, kRoundDepth)), [&](const Leg& leg) {
        float4 totals[kTotals] = {};
        const auto for_each_total = [&](auto visit) {
#pragma unroll
          for (int i = 0; i < kTotals; ++i) {
            if (const int run = i * kThreads + threadIdx.x; kRuns % kThreads == 0 || run < kRuns)
              visit(run, totals[i]);
          }
        };
        Team team(product, leg.origin,
                  {leg.begin * kRoundDepth + index * kSegment, kRoundDepth,
                   min(depth, leg.end * kRoundDepth)},
                  shared[index]);
        if (leg.begin > 0) {
          const auto baton = Baton<Shape>::Take(relay);
          for_each_total([&](int run, float4& total) { total = baton.Read(run); });
        }
        for (int round = leg.begin; round < leg.end; ++round) {
          team.SumNext();
          __syncthreads();
          for_each_total([&](int run, float4& total) {
#pragma unroll
            for (int t = 0; t < kTeams; ++t) total = AddFour(total, shared[t].parts[run]);
          });
          __syncthreads();
        }
        if (!leg.finishes) {
          const auto baton = Baton<Shape>::ForNextBlock(relay);
          for_each_total([&](int run, float4& total) { baton.Write(run, total); });
          return baton.HandOn();
        }
        for_each_total([&](int run, float4& total) {
          StoreFour(product, leg.origin.m + run / kRunsAcross, leg.origin.n + run % kRunsAcross * 4,
                    total);
        });
      });
}

template <template <DType, typename> typename Team, typename Shape, int kTeams, int kBlocksPerSm>
GemmKernel DescribeRounds(std::string_view family, KernelSpeed speed) {
  const auto address = [](auto* kernel) { return reinterpret_cast<const void*>(kernel); };
  return {.name = Cat(family, '-', Shape::kRows, 'x', Shape::kColumns, '-', Shape::kThreadRows, 'x',
                      Shape::kThreadColumns, '-', kTeams),
          .tile_rows = Shape::kRows,
          .tile_columns = Shape::kColumns,
          .tile_depth = kTeams * kSegment,
          .can_relay = true,
          .speed = speed,
          .blocks_per_multiprocessor = kBlocksPerSm,
          .threads = kTeams * Shape::kThreads,
          .shared_bytes = kTeams * sizeof(typename Team<DType::kBf16, Shape>::Shared),
          .functions = {address(GemmInRounds<Team<DType::kF32, Shape>, kTeams, kBlocksPerSm>),
                        address(GemmInRounds<Team<DType::kBf16, Shape>, kTeams, kBlocksPerSm>),
                        address(GemmInRounds<Team<DType::kF16, Shape>, kTeams, kBlocksPerSm>)}};
}

}  // namespace reprofarm::cuda
