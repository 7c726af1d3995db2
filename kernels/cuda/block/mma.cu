// The `block` product for any GPU. A block of threads computes one tile. It keeps copies of several
// strips in flight, and each warp multiplies its part of a strip with mma.sync.
#include "kernels/cuda/block/tile.cuh"

namespace reprofarm::cuda {
namespace {

// A warp has kGroups times 16 rows by kRuns times 8 columns.
template <int kWarpsDown, int kWarpsAcross, int kGroupCount, int kRunCount, int kSlotCount>
struct Shape {
  static constexpr int kGroups = kGroupCount;
  static constexpr int kRuns = kRunCount;
  static constexpr int kSlots = kSlotCount;
  static constexpr int kRows = kWarpsDown * kGroups * 16;
  static constexpr int kColumns = kWarpsAcross * kRuns * 8;
  static constexpr int kThreads = kWarpsDown * kWarpsAcross * kWarpSize;
  static constexpr int kWeightBytes = kColumns * kStripRowBytes;
  static constexpr int kSlotBytes = kWeightBytes + kRows * kStripRowBytes;

  __device__ static int WarpRow() { return threadIdx.x / kWarpSize % kWarpsDown * kGroups * 16; }
  __device__ static int WarpColumn() { return threadIdx.x / kWarpSize / kWarpsDown * kRuns * 8; }
};

template <typename S, typename Tile>
__device__ __forceinline__ void StartStrip(const BlockJob& job, const Tile& tile, int strip,
                                           std::byte* memory) {
  std::byte* slot = memory + strip % S::kSlots * S::kSlotBytes;
  if (strip < job.x.strips) {
#pragma unroll
    for (int i = 0; i < S::kWeightBytes; i += S::kThreads * kChunkBytes) {
      const int at = i + threadIdx.x * kChunkBytes;
      StartCopy<kChunkBytes>(
          slot + at, PanelStrip(job, tile, at / kStripRowBytes, strip) + at % kPanelStripBytes);
    }
#pragma unroll
    for (int i = 0; i < S::kRows * kStripRowBytes; i += S::kThreads * kChunkBytes) {
      const int at = i + threadIdx.x * kChunkBytes;
      const bool exists = tile.m + at / kStripRowBytes < tile.EndOfX(job);
      StartCopy<kChunkBytes>(slot + S::kWeightBytes + at,
                             job.x.Row(strip, tile.m) + (exists ? at : 0), exists);
    }
  }
  EndCopyGroup();
}

template <typename S>
__device__ __forceinline__ void MultiplyStrip(const std::byte* slot,
                                              Sums (&sums)[S::kGroups][S::kRuns]) {
  const int lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (int chunk = 0; chunk < kRowChunks; chunk += 4) {
    uint32_t x[S::kGroups][2][4];
#pragma unroll
    for (int i = 0; i < 2 * S::kGroups; ++i) {
      const int row = S::WarpRow() + i / 2 * 16 + lane % 16;
      LoadFourBlocks(slot + S::kWeightBytes + OffsetInStrip(row, chunk + i % 2 * 2 + lane / 16),
                     x[i / 2][i % 2]);
    }
#pragma unroll
    for (int run = 0; run < S::kRuns; ++run) {
      uint32_t w[4];
      LoadFourBlocks(slot + OffsetInStrip(S::WarpColumn() + run * 8 + lane % 8, chunk + lane / 8),
                     w);
#pragma unroll
      for (int i = 0; i < 2 * S::kGroups; ++i) {
        const int step = i / S::kGroups;
        MultiplyHalves(sums[i % S::kGroups][run], x[i % S::kGroups][step], w[2 * step],
                       w[2 * step + 1]);
      }
    }
  }
}

template <typename S, typename Tile>
__global__ void __launch_bounds__(S::kThreads)
    MultiplyBlocksWithMma(const __grid_constant__ BlockJob job) {
  extern __shared__ __align__(1024) std::byte memory[];
  WaitForPreviousKernel();
  if (blockIdx.x >= Tile::Count(job)) return;
  const Tile tile = Tile::Find(job, blockIdx.x, S::kRows, S::kColumns);
  for (int strip = 0; strip < S::kSlots - 1; ++strip) StartStrip<S>(job, tile, strip, memory);

  Sums totals[S::kGroups][S::kRuns] = {};
  for (int block = 0; block < job.x.blocks; ++block) {
    float2 scales[S::kGroups];
#pragma unroll
    for (int g = 0; g < S::kGroups; ++g)
      scales[g] = LoadBlockScales(job.x, block, tile.m + S::WarpRow() + 16 * g);
    Sums sums[S::kGroups][S::kRuns] = {};
    const int end = min((block + 1) * kStripsInBlock, job.x.strips);
#pragma unroll 1
    for (int strip = block * kStripsInBlock; strip < end; ++strip) {
      AwaitCopyGroups<S::kSlots - 2>();
      __syncthreads();
      StartStrip<S>(job, tile, strip + S::kSlots - 1, memory);
      MultiplyStrip<S>(memory + strip % S::kSlots * S::kSlotBytes, sums);
    }
#pragma unroll
    for (int g = 0; g < S::kGroups; ++g) AddBlock(sums[g], scales[g], totals[g]);
  }
#pragma unroll
  for (int g = 0; g < S::kGroups; ++g) {
    FinishRuns(job, tile, S::WarpRow() + 16 * g, S::WarpColumn(),
               WeightScales(job, tile, S::WarpColumn()), totals[g]);
  }
}

template <typename S, typename Tile = DenseTile>
BlockKernel Describe(double strip_time = 0) {
  return {.name = Cat("mma-", S::kRows, 'x', S::kColumns, '-', S::kSlots),
          .rows = S::kRows,
          .columns = S::kColumns,
          .strip_time = strip_time,
          .threads = S::kThreads,
          .shared_bytes = S::kSlots * S::kSlotBytes,
          .function = MultiplyBlocksWithMma<S, Tile>};
}

}  // namespace

// The last needs more shared memory than sm_75 has.
std::vector<BlockKernel> BlockMmaKernels() {
  return {Describe<Shape<1, 4, 1, 1, 8>>(0.15), Describe<Shape<2, 2, 2, 4, 4>>(0.35),
          Describe<Shape<4, 2, 2, 8, 2>>(0.9), Describe<Shape<4, 2, 2, 8, 3>>(0.8)};
}

std::vector<BlockKernel> ExpertMmaKernels() {
  const BlockKernel narrow = Describe<Shape<1, 4, 1, 1, 8>, GroupedTile>();
  return {narrow, narrow, Describe<Shape<2, 2, 2, 4, 4>, GroupedTile>()};
}

}  // namespace reprofarm::cuda
