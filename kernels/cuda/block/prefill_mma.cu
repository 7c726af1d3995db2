// `block` attention for any rows, on any GPU. Each warp takes 16 queries through all their key
// blocks.
#include "kernels/cuda/block/attention.h"
#include "kernels/cuda/block/key_strips.cuh"

namespace reprofarm::cuda {
namespace {

// A warp has registers for the totals of four strips, so two blocks share a wider head.
template <int kStrips>
constexpr int kValueStrips = kStrips < 4 ? kStrips : 4;

template <int kStrips, int kWarps>
using Strips = KeyStrips<kStrips, kValueStrips<kStrips>, /*kHalves=*/2, kWarps * kWarpSize,
                         /*kSharing=*/1, /*kSlots=*/2>;

template <int kStrips, int kWarps>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    AttendWithMma(const __grid_constant__ AttentionInput input, Matrix out) {
  using Own = Strips<kStrips, kWarps>;
  extern __shared__ __align__(1024) std::byte memory[];
  auto& shared = *reinterpret_cast<typename Own::Shared*>(memory);
  const QueryTile tile(input, Own::kQueries);
  WaitForPreviousKernel();
  Query queries[2];
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    queries[h] = Own::RoundOwnQuery(input, tile.key_head, tile.first, tile.end, h, shared);
  }

  QueryTotals<kValueStrips<kStrips>> totals;
  for (int row = tile.first_row; row < tile.end_row;) {
    const RowRun run = RowRun::From(input, row, tile.end_row);
    __syncthreads();
    Own strips(input.cache, tile.key_head, {run.first_block * kBlockKeys, run.first_slot},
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
      for (int strip = 0; strip < kValueStrips<kStrips>; ++strip) {
        Sums sums[kStripRuns] = {};
        strips.MultiplyValues(weights, sums);
        totals.Add(strip, sums);
      }
    }
    row = run.end;
  }
  totals.Store(queries, static_cast<int>(input.heads.size), out, Own::FirstValueStrip());
}

template <int kStrips, int kWarps>
void LaunchFor(const AttentionInput& input, const Matrix& out, const Queue& queue) {
  using Own = Strips<kStrips, kWarps>;
  constexpr size_t kBytes = sizeof(typename Own::Shared);
  const dim3 blocks(QueryTile::Grid(input, Own::kQueries).x, kStrips / kValueStrips<kStrips>);
  AllowSharedBytes(reinterpret_cast<const void*>(AttendWithMma<kStrips, kWarps>), kBytes);
  Launch(queue, AttendWithMma<kStrips, kWarps>, {blocks, kWarps * kWarpSize, kBytes}, input, out);
}

bool RunsTuringCode() {
  constexpr int kAmpere = 80;
  cudaFuncAttributes attributes{};
  Check(cudaFuncGetAttributes(&attributes, AttendWithMma<1, 4>), "inspect a kernel");
  return attributes.ptxVersion < kAmpere;
}

}  // namespace

// Wide heads leave room in the shared memory of sm_75 for fewer queries.
void BlockPrefillWithMma(const AttentionInput& input, const Matrix& out, const Queue& queue) {
  const int strips = HeadStrips(input.heads.size);
  if (strips == 8) return (RunsTuringCode() ? LaunchFor<8, 1> : LaunchFor<8, 4>)(input, out, queue);
  (strips == 1   ? LaunchFor<1, 4>
   : strips == 2 ? LaunchFor<2, 4>
                 : LaunchFor<4, 2>)(input, out, queue);
}

}  // namespace reprofarm::cuda
