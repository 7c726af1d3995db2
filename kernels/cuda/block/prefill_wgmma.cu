// `block` attention for any rows, on Hopper. One warp fills a ring in shared memory with whole
// blocks of keys and of values in turn. Each of two warpgroups takes 64 queries through them. They
// take turns at most of the softmax, so that they do not both wait for the tensor cores at once.
#include "kernels/cuda/block/attention.h"
#include "kernels/cuda/block/softmax.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/cuda/ptx/wgmma_f16.cuh"
#endif

namespace reprofarm::cuda {
namespace {

constexpr int kWarpgroupThreads = 4 * kWarpSize;
constexpr int kMultipliers = 2 * kWarpgroupThreads;
constexpr int kQueries = 128;
constexpr int kSlots = 5;

template <int kStrips>
struct Shared {
  std::byte ring[kSlots][kStrips][kKeyStripBytes];
  std::byte queries[kStrips][kQueries * kStripRowBytes];
  KeyBlockScales scales[kSlots];  // They come with the keys.
};

#ifndef __CUDA_ARCH_FEAT_SM90_ALL

template <int kStrips, bool kCaps>
__global__ void AttendWithWgmma(const __grid_constant__ AttentionInput input, Matrix out) {
  __trap();
}

#else

// Calls `visit` for each run of the tile's rows and each key block that it sees.
template <typename Visit>
__device__ __forceinline__ void ForEachKeyBlock(const AttentionInput& input, const QueryTile& tile,
                                                Visit visit) {
#pragma unroll 1
  for (int row = tile.first_row; row < tile.end_row;) {
    const RowRun run = RowRun::From(input, row, tile.end_row);
#pragma unroll 1
    for (int block = run.first_block; block < run.end_block; ++block)
      visit(run, block * kBlockKeys);
    row = run.end;
  }
}

template <int kStrips>
__device__ __forceinline__ void LoadKeyBlocks(const AttentionInput& input, const QueryTile& tile,
                                              Ring ring, Shared<kStrips>& shared) {
  constexpr int kBytes = sizeof(shared.ring[0]);
  constexpr int kScaleBytes = sizeof(KeyBlockScales::keys);
  const KvCache& cache = input.cache;
  ForEachKeyBlock(input, tile, [&](const RowRun& run, int start) {
    const int64_t row = cache.RowOf(tile.key_head, cache.SlotOf(run.first_slot, start));
    if (threadIdx.x % kWarpSize == 0) {
      Barrier& keys = ring.AwaitEmpty();
      keys.ArriveExpecting(kBytes + 2 * kScaleBytes);
      keys.Copy(shared.ring[ring.slot], KeyBlockAt(cache.keys, row), kBytes);
      keys.Copy(shared.scales[ring.slot].keys, cache.keys.scales + row, kScaleBytes);
      keys.Copy(shared.scales[ring.slot].values, cache.values.scales + row, kScaleBytes);
      ring.Advance();
      ring.AwaitEmpty().ArriveWithCopy(shared.ring[ring.slot], KeyBlockAt(cache.values, row),
                                       kBytes);
      ring.Advance();
    }
    __syncwarp();
  });
}

// Every thread reads a slot's scales, so every thread says when it has done so.
__device__ __forceinline__ void Release(Ring& ring) {
  ring.empty[ring.slot].Arrive();
  ring.Advance();
}

template <bool kCaps, int kStrips>
__device__ __forceinline__ void AttendTile(const AttentionInput& input, const QueryTile& tile,
                                           Ring ring, Shared<kStrips>& shared, const Matrix& out) {
  constexpr int kSteps = kStripDepth / 16;
  constexpr int kQueryStripBytes = sizeof(shared.queries[0]);
  const int warpgroup = __shfl_sync(kAllLanes, threadIdx.x / kWarpgroupThreads, 0);
  Query queries[2];
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    const int row = threadIdx.x / kWarpSize * 16 + 8 * h + threadIdx.x % kWarpSize / kQuad;
    queries[h] = RoundQuery<kStrips>(input, tile.key_head, tile.first + row, tile.end,
                                     shared.queries[0], kQueryStripBytes, row);
  }
  PublishToWarpgroup(warpgroup);
  const uint64_t own_queries = DescribeStrip(shared.queries[0] + warpgroup * kQueryStripBytes / 2);

  QueryTotals<kStrips> totals;
  if (warpgroup == 1) EndTurn(warpgroup);
  ForEachKeyBlock(input, tile, [&](const RowRun& run, int start) {
    Sums dots[kKeyRuns];
    const uint64_t keys = DescribeStrip(shared.ring[ring.slot]);
    ring.AwaitFull();
    BeginProducts();
#pragma unroll
    for (int i = 0; i < kStrips * kSteps; ++i) {
      StartProduct(dots, own_queries + i / kSteps * (kQueryStripBytes / 16) + i % kSteps * 2,
                   keys + i / kSteps * (kKeyStripBytes / 16) + i % kSteps * 2, i);
    }
    EndProducts();
    AwaitProducts<0>();
    BeginTurn(warpgroup);
    Pin(dots);
    uint32_t weights[kKeySteps][4];
    KeyBlockSummary summaries[2];
    WeighKeyBlock<kCaps>(input.scoring, run, start, shared.scales[ring.slot], queries, dots,
                         weights, summaries, [&] { EndTurn(warpgroup); });
    Release(ring);

    Sums sums[kStrips][kStripRuns];
    const uint64_t values = DescribeStrip(shared.ring[ring.slot]);
    ring.AwaitFull();
    BeginProducts();
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
#pragma unroll
      for (int step = 0; step < kKeySteps; ++step) {
        StartProduct(sums[strip], weights[step],
                     values + (strip * kKeyStripBytes + step * 16 * kStripRowBytes) / 16, step);
      }
      EndProducts();
    }
    totals.BeginBlock(queries, summaries);
    if constexpr (kStrips == 2) {
      AwaitProducts<1>();
      Pin(sums[0]);
      totals.Add(0, sums[0]);
    }
    AwaitProducts<0>();
    Pin(sums[kStrips - 1]);
    Release(ring);
    totals.Add(kStrips - 1, sums[kStrips - 1]);
  });
  if (warpgroup == 0) BeginTurn(warpgroup);
  totals.Store(queries, static_cast<int>(input.heads.size), out);
}

template <int kStrips, bool kCaps>
__global__ void __launch_bounds__(kMultipliers + kWarpgroupThreads, 1)
    AttendWithWgmma(const __grid_constant__ AttentionInput input, Matrix out) {
  extern __shared__ __align__(1024) std::byte memory[];
  __shared__ Barrier full[kSlots];
  __shared__ Barrier empty[kSlots];
  auto& shared = *reinterpret_cast<Shared<kStrips>*>(memory);
  const Ring ring{.full = full, .empty = empty, .slots = kSlots};
  const QueryTile tile(input, kQueries);
  if (threadIdx.x < kSlots) {
    full[threadIdx.x].Initialize(1);
    empty[threadIdx.x].Initialize(kMultipliers);
  }
  __syncthreads();
  WaitForPreviousKernel();
  if (threadIdx.x < kMultipliers) {
    TakeRegisters<232>();
    AttendTile<kCaps>(input, tile, ring, shared, out);
  } else {
    GiveRegisters<40>();
    if (threadIdx.x < kMultipliers + kWarpSize) LoadKeyBlocks(input, tile, ring, shared);
  }
}

#endif

template <int kStrips>
void LaunchFor(const AttentionInput& input, const Matrix& out, const Queue& queue) {
  const auto kernel =
      input.scoring.cap == 0 ? AttendWithWgmma<kStrips, false> : AttendWithWgmma<kStrips, true>;
  AllowSharedBytes(reinterpret_cast<const void*>(kernel), sizeof(Shared<kStrips>));
  Launch(
      queue, kernel,
      {QueryTile::Grid(input, kQueries), kMultipliers + kWarpgroupThreads, sizeof(Shared<kStrips>)},
      input, out);
}

}  // namespace

void BlockPrefillWithWgmma(const AttentionInput& input, const Matrix& out, const Queue& queue) {
  (HeadStrips(input.heads.size) == 1 ? LaunchFor<1> : LaunchFor<2>)(input, out, queue);
}

}  // namespace reprofarm::cuda
