// `block` attention for any rows, on any GPU. Each warp takes 16 queries through all their key
// blocks.
#include "kernels/cuda/block/attention.h"
#include "kernels/cuda/block/key_strips.cuh"

namespace reprofarm::cuda {
namespace {

// The widest heads leave room in the shared memory of sm_75 for only half as many queries.
template <int kStrips>
constexpr int kThreads = (kStrips == 4 ? 2 : 4) * kWarpSize;

template <int kStrips>
using Strips = KeyStrips<kStrips, /*kHalves=*/2, kThreads<kStrips>, /*kSharing=*/1, /*kSlots=*/2>;

template <int kStrips>
__global__ void __launch_bounds__(kThreads<kStrips>)
    AttendWithMma(const __grid_constant__ AttentionInput input, Matrix out) {
  extern __shared__ __align__(1024) std::byte memory[];
  auto& shared = *reinterpret_cast<typename Strips<kStrips>::Shared*>(memory);
  const QueryTile tile(input, Strips<kStrips>::kQueries);
  WaitForPreviousKernel();
  Query queries[2];
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    queries[h] =
        Strips<kStrips>::RoundOwnQuery(input, tile.key_head, tile.first, tile.end, h, shared);
  }

  QueryTotals<kStrips> totals;
  for (int row = tile.first_row; row < tile.end_row;) {
    const RowRun run = RowRun::From(input, row, tile.end_row);
    __syncthreads();
    Strips<kStrips> strips(
        input.cache,
        input.cache.RowOf(tile.key_head, run.first_slot + run.first_block * kBlockKeys),
        (run.end_block - run.first_block) * kBlockKeys, shared);
#pragma unroll 1
    for (int block = run.first_block; block < run.end_block; ++block) {
      Sums dots[kKeyRuns] = {};
      uint32_t weights[kKeySteps][4];
      KeyBlockSummary summaries[2];
      const KeyBlockScales& scales = strips.MultiplyKeys(dots);
      WeighKeyBlock</*kMayCap=*/true>(input.scoring, run, block * kBlockKeys, scales, queries, dots,
                                      weights, summaries, [] {});
      totals.BeginBlock(queries, summaries);
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        Sums sums[kStripRuns] = {};
        strips.MultiplyValues(weights, sums);
        totals.Add(strip, sums);
      }
    }
    row = run.end;
  }
  totals.Store(queries, static_cast<int>(input.heads.size), out);
}

template <int kStrips>
void LaunchFor(const AttentionInput& input, const Matrix& out, const Queue& queue) {
  constexpr size_t kBytes = sizeof(typename Strips<kStrips>::Shared);
  AllowSharedBytes(reinterpret_cast<const void*>(AttendWithMma<kStrips>), kBytes);
  Launch(queue, AttendWithMma<kStrips>,
         {QueryTile::Grid(input, Strips<kStrips>::kQueries), kThreads<kStrips>, kBytes}, input,
         out);
}

}  // namespace

void BlockPrefillWithMma(const AttentionInput& input, const Matrix& out, const Queue& queue) {
  const int strips = HeadStrips(input.heads.size);
  (strips == 1 ? LaunchFor<1> : strips == 2 ? LaunchFor<2> : LaunchFor<4>)(input, out, queue);
}

}  // namespace reprofarm::cuda
