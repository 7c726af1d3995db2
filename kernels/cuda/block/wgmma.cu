// The `block` product on Hopper. Two warps fill a ring of stages in shared memory with bulk copies,
// one warp for w and one for x. Each other warpgroup multiplies 64 rows of x by the tile's w. The
// blocks of a cluster have the same w. Each loads a part of it, and sends that to the others too.
#include "kernels/cuda/block/tile.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/cuda/ptx/wgmma_f16.cuh"
#endif

namespace reprofarm::cuda {
namespace {

constexpr int kWarpgroupThreads = 4 * kWarpSize;
constexpr int kWarpgroupRows = 64;

template <int kRowCount, int kColumnCount, int kClusterBlocks, typename TileType>
struct Shape {
  using Tile = TileType;
  static constexpr int kRows = kRowCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kCluster = kClusterBlocks;
  static constexpr int kStageStrips = kColumns <= 64 ? 2 : 1;
  static constexpr int kMultipliers = kRows / kWarpgroupRows * kWarpgroupThreads;
  // Only the largest tiles need more registers than an even share.
  static constexpr bool kMovesRegisters = kRows * kColumns >= 128 * 128;
  static constexpr int kThreads = kMultipliers + (kMovesRegisters ? 4 : 2) * kWarpSize;
  // The rest is for a small kernel before this one, during which the ring fills with weights.
  static constexpr int kRingBytes = (kRows * kColumns == 128 * 160 ? 216 : 200) << 10;
};

#ifndef __CUDA_ARCH_FEAT_SM90_ALL

template <typename S>
__global__ void MultiplyBlocksWithWgmma(const __grid_constant__ BlockJob job) {
  __trap();
}

#else

// A stage has its strips of w, and then those of x.
template <typename S>
struct Stages {
  static constexpr int kStripWeightBytes = S::kColumns * kStripRowBytes;

  __device__ std::byte* Weights(int strip) const {
    return memory + ring.slot * stage_bytes + strip * kStripWeightBytes;
  }
  __device__ std::byte* X(int strip) const {
    return Weights(S::kStageStrips) + strip * x_strip_bytes;
  }

  Ring ring;
  std::byte* memory;
  int x_strip_bytes;
  int stage_bytes = S::kStageStrips * (kStripWeightBytes + x_strip_bytes);
};

// Calls `visit` with each of this block's tiles. One may lie outside y.
template <typename S, typename Visit>
__device__ __forceinline__ void ForEachTile(const BlockJob& job, Visit visit) {
  const int count = S::Tile::Count(job);
#pragma unroll 1
  for (int index = blockIdx.x / S::kCluster; index < count; index += gridDim.x / S::kCluster) {
    visit(S::Tile::Find(job, index, S::kRows, S::kColumns, S::kCluster, blockIdx.x % S::kCluster));
  }
}

// Each lane copies one strip of one panel.
template <typename S>
__device__ __forceinline__ void LoadWeights(const BlockJob& job, Stages<S> stages) {
  constexpr int kPanels = S::kColumns / kBlockPanel;
  const int lane = threadIdx.x % kWarpSize;
  const int piece = lane * S::kCluster + blockIdx.x % S::kCluster;
  const bool is_read_once =
      S::Tile::kHasExperts ? job.experts.choices.pairs.rows == 1 : job.row_patches == 1;
  // No overlapping kernel writes w, so there is no wait but for the choice of experts.
  if (S::Tile::kHasExperts && !job.has_settled_choices) WaitForPreviousKernel();
  ForEachTile<S>(job, [&](const typename S::Tile& tile) {
    const std::byte* from = PanelStrip(job, tile, piece % kPanels * kBlockPanel, piece / kPanels);
    if (lane < S::kColumns / 8) Prefetch(WeightScales(job, tile, 0).Address(lane));
#pragma unroll 1
    for (int strip = 0; strip < job.x.strips; strip += S::kStageStrips, stages.ring.Advance()) {
      Barrier& full = stages.ring.AwaitEmpty();
      if (lane == 0) full.ArriveExpecting(S::kStageStrips * stages.kStripWeightBytes);
      if (piece < S::kStageStrips * kPanels) {
        std::byte* to = stages.Weights(0) + piece * kPanelStripBytes;
        const std::byte* next = from + int64_t{strip} * kPanelStripBytes;
        if (S::kCluster == 1 && is_read_once) {
          full.CopyOnce(to, next, kPanelStripBytes);
        } else {
          full.Copy<S::kCluster>(to, next, kPanelStripBytes);
        }
      }
      __syncwarp();
    }
  });
}

// Each lane copies one strip.
template <typename S>
__device__ __forceinline__ void LoadX(const BlockJob& job, Stages<S> stages) {
  const int lane = threadIdx.x % kWarpSize;
  WaitForPreviousKernel();
  ForEachTile<S>(job, [&](const typename S::Tile& tile) {
    const int end = static_cast<int>(RoundUp(tile.EndOfX(job), kSwizzledRows));
    const int bytes = max(0, min(S::kRows, end - tile.m)) * kStripRowBytes;
#pragma unroll 1
    for (int strip = 0; strip < job.x.strips; strip += S::kStageStrips, stages.ring.Advance()) {
      Barrier& full = stages.ring.AwaitEmpty();
      if (lane == 0) full.ArriveExpecting(S::kStageStrips * bytes);
      if (lane < S::kStageStrips && bytes > 0)
        full.Copy(stages.X(lane), job.x.Row(strip + lane, tile.m), bytes);
      __syncwarp();
    }
  });
}

// Tells every block of the cluster that this warp has finished with a slot.
template <typename S>
__device__ __forceinline__ void Release(const Ring& ring, int slot) {
  const int lane = threadIdx.x % kWarpSize;
  if (S::kCluster == 1 && lane == 0) ring.empty[slot].Arrive();
  if (S::kCluster > 1 && lane < S::kCluster) ring.empty[slot].ArriveInBlock(lane);
}

// Sums a block of kStrips strips. It releases each slot while the next stage's products are
// running.
template <typename S, int kStrips>
__device__ __forceinline__ void SumBlock(Stages<S>& stages, int warpgroup,
                                         Sums (&sums)[S::kColumns / 8]) {
  constexpr int kSteps = kStripDepth / 16;
  int in_use = 0;
#pragma unroll
  for (int first = 0; first < kStrips; first += S::kStageStrips, stages.ring.Advance()) {
    uint64_t x[S::kStageStrips];
    uint64_t w[S::kStageStrips];
#pragma unroll
    for (int strip = 0; strip < S::kStageStrips; ++strip) {
      x[strip] = DescribeStrip(stages.X(strip) + warpgroup * kWarpgroupRows * kStripRowBytes);
      w[strip] = DescribeStrip(stages.Weights(strip));
    }
    stages.ring.AwaitFull();
    BeginProducts();
#pragma unroll
    for (int i = 0; i < S::kStageStrips * kSteps; ++i) {
      StartProduct(sums, x[i / kSteps] + i % kSteps * 2, w[i / kSteps] + i % kSteps * 2, first + i);
    }
    EndProducts();
    if (first > 0) {
      AwaitProducts<1>();
      Release<S>(stages.ring, in_use);
    }
    in_use = stages.ring.slot;
  }
  AwaitProducts<0>();
  Release<S>(stages.ring, in_use);
  Pin(sums);
}

template <typename S>
__device__ __forceinline__ void MultiplyTiles(const BlockJob& job, Stages<S> stages) {
  const int warpgroup = __shfl_sync(kAllLanes, threadIdx.x / kWarpgroupThreads, 0);
  const int whole_blocks = job.x.strips / kStripsInBlock;
  WaitForPreviousKernel();
  ForEachTile<S>(job, [&](const typename S::Tile& tile) {
    const int row = threadIdx.x / kWarpSize * 16;
    const int m = tile.m + row;
    Sums totals[S::kColumns / 8] = {};
    Sums sums[S::kColumns / 8];
    // The scales are loaded a block ahead, since a narrow tile's block is quicker than that load.
    float2 scales = job.x.blocks > 0 ? LoadBlockScales(job.x, 0, m) : float2{};
    // A tile with registers to spare reads these now, so that its end waits for no memory.
    constexpr bool kHoldsScales = S::kRows == kWarpgroupRows;
    const WeightScales weight_scales(job, tile, 0);
    float2 held[S::kColumns / 8];
#pragma unroll
    for (int run = 0; run < S::kColumns / 8 && kHoldsScales; ++run) held[run] = weight_scales[run];
#pragma unroll 1
    for (int block = 0; block < whole_blocks; ++block) {
      const float2 next = LoadBlockScales(job.x, min(block + 1, job.x.blocks - 1), m);
      SumBlock<S, kStripsInBlock>(stages, warpgroup, sums);
      AddBlock(sums, scales, totals);
      scales = next;
    }
    if (whole_blocks < job.x.blocks) {
      SumBlock<S, kStripsInBlock / 2>(stages, warpgroup, sums);
      AddBlock(sums, scales, totals);
    }
    if constexpr (kHoldsScales) {
      FinishRuns(job, tile, row, 0, held, totals);
    } else {
      FinishRuns(job, tile, row, 0, weight_scales, totals);
    }
  });
}

template <typename S>
__global__ void __launch_bounds__(S::kThreads, 1)
    MultiplyBlocksWithWgmma(const __grid_constant__ BlockJob job) {
  extern __shared__ __align__(1024) std::byte memory[];
  __shared__ Barrier full[kMaxRingSlots];
  __shared__ Barrier empty[kMaxRingSlots];
  const Stages<S> stages{.ring = {.full = full, .empty = empty, .slots = job.slots},
                         .memory = memory,
                         .x_strip_bytes = job.x_strip_bytes};
  if (threadIdx.x < job.slots) {
    full[threadIdx.x].Initialize(2);
    empty[threadIdx.x].Initialize(S::kCluster * S::kMultipliers / kWarpSize);
  }
  SyncCluster<S::kCluster>();

  if (threadIdx.x < S::kMultipliers) {
    if constexpr (S::kMovesRegisters) TakeRegisters<232>();
    MultiplyTiles(job, stages);
  } else {
    if constexpr (S::kMovesRegisters) GiveRegisters<40>();
    const int loader = (threadIdx.x - S::kMultipliers) / kWarpSize;
    if (loader == 0) LoadWeights(job, stages);
    if (loader == 1) LoadX(job, stages);
  }
  // The other blocks may still arrive at this one's barriers.
  if constexpr (S::kCluster > 1) SyncCluster<S::kCluster>();
}

#endif

template <int kRows, int kColumns, int kCluster, typename Tile = DenseTile>
BlockKernel Describe(double strip_time = 0) {
  using S = Shape<kRows, kColumns, kCluster, Tile>;
  return {.name = Cat("wgmma-", kRows, 'x', kColumns),
          .rows = kRows,
          .columns = kColumns,
          .cluster_blocks = S::kCluster,
          .stage_strips = S::kStageStrips,
          .strip_time = strip_time,
          .threads = S::kThreads,
          .shared_bytes = S::kRingBytes,
          .function = MultiplyBlocksWithWgmma<S>};
}

}  // namespace

std::vector<BlockKernel> BlockWgmmaKernels() {
  return {Describe<64, 32, 1>(0.08),   Describe<64, 64, 1>(0.09),    Describe<64, 128, 1>(0.173),
          Describe<128, 96, 2>(0.256), Describe<128, 128, 2>(0.291), Describe<128, 160, 2>(0.34),
          Describe<128, 192, 2>(0.41)};
}

std::vector<BlockKernel> ExpertWgmmaKernels() {
  return {Describe<64, 32, 1, GroupedTile>(), Describe<64, 128, 1, GroupedTile>(),
          Describe<128, 192, 1, GroupedTile>()};
}

}  // namespace reprofarm::cuda
