// `block` attention for one row of each sequence, which is bound by reading the cache. In the first
// kernel each block of threads takes one key block for up to eight query heads. The second adds up
// each query's blocks in ascending order, and may round the result for the product that follows.
#include "kernels/cuda/block/attention.h"
#include "kernels/cuda/block/key_strips.cuh"

namespace reprofarm::cuda {
namespace {

constexpr int kWarps = 4;

template <int kStrips>
using Strips = KeyStrips<kStrips, kStrips, /*kHalves=*/1, kWarps * kWarpSize, kWarps, /*kSlots=*/3>;

constexpr int kTileQueries = Strips<1>::kQueries;

// A partial result holds PaddedSize() exact sums, and then a KeyBlockSummary.
__device__ float* BlockPartialOf(const AttentionInput& input, TokenPlace place, int start,
                                 int head) {
  const int slot = input.cache.SlotOf(place.first_slot, start);
  return input.partials +
         (slot / kBlockKeys * input.heads.queries + head) * input.heads.PartialSize();
}

// The grid is (seen key block × tile of a key head's query heads, key head, row).
template <int kStrips>
__global__ void __launch_bounds__(kWarps* kWarpSize, kStrips < 8 ? 4 : 2)
    SumKeyBlocks(const __grid_constant__ AttentionInput input, int group) {
  extern __shared__ __align__(1024) std::byte memory[];
  __shared__ float2 all_dots[kKeyRuns][kWarpSize];
  using Own = Strips<kStrips>;
  auto& shared = *reinterpret_cast<typename Strips<kStrips>::Shared*>(memory);
  const int tiles = static_cast<int>(CeilDiv(group, kTileQueries));
  const int row = blockIdx.z;
  // No kernel writes this, so it can be read before WaitForPreviousKernel.
  const TokenPlace place = input.places[row];
  const int start =
      (input.scoring.FirstSeen(place.position) / kBlockKeys + blockIdx.x / tiles) * kBlockKeys;
  const int keys = place.position + 1 - start;
  AllowNextKernel();
  // The kernel before this one writes only the block that has the row's own position.
  if (keys > 0 && keys <= kBlockKeys) WaitForPreviousKernel();
  if (keys <= 0) return;
  Strips<kStrips> strips(input.cache, blockIdx.y, {start, place.first_slot}, min(keys, kBlockKeys),
                         shared);
  WaitForPreviousKernel();
  const Query query[1] = {Strips<kStrips>::RoundOwnQuery(
      input, blockIdx.y, row * group + blockIdx.x % tiles * kTileQueries, (row + 1) * group, 0,
      shared)};

  // The warps multiply a part of the keys each, and then all weigh the whole block.
  const int lane = threadIdx.x % kWarpSize;
  Sums own_dots[Own::kOwnKeyRuns] = {};
  const KeyBlockScales& scales = strips.MultiplyKeys(own_dots);
#pragma unroll
  for (int run = 0; run < Own::kOwnKeyRuns; ++run) {
    all_dots[Own::Share() * Own::kOwnKeyRuns + run][lane] = {own_dots[run][0], own_dots[run][1]};
  }
  __syncthreads();
  Sums dots[kKeyRuns];
#pragma unroll
  for (int run = 0; run < kKeyRuns; ++run) {
    dots[run][0] = all_dots[run][lane].x;
    dots[run][1] = all_dots[run][lane].y;
  }
  uint32_t weights[kKeySteps][4];
  KeyBlockSummary summary[1];
  WeighKeyBlock</*kMayCap=*/true>(input.scoring, {.begin = row, .end = row + 1}, start, scales,
                                  query, dots, weights, summary, [] {});
  const bool exists = query->row != Query::kAbsent;
  float* partial = BlockPartialOf(input, place, start, query->head);
  if (exists && Own::Share() == 0 && lane % kQuad == 0) {
    *reinterpret_cast<float4*>(partial + input.heads.PaddedSize()) = {summary->top, summary->weight,
                                                                      summary->scale};
  }
#pragma unroll 1
  for (int strip = 0; strip < kStrips; ++strip) {
    Sums sums[Own::kOwnStripRuns] = {};
    strips.MultiplyValues(weights, sums);
#pragma unroll
    for (int run = 0; run < Own::kOwnStripRuns; ++run) {
      const int column =
          strip * kStripDepth + (Own::Share() * Own::kOwnStripRuns + run) * 8 + lane % kQuad * 2;
      if (exists && column < input.heads.size)
        *reinterpret_cast<float2*>(partial + column) = {sums[run][0], sums[run][1]};
    }
  }
}

// The output of one element of a head, from the partial results of the blocks that it sees. It
// loads kBatch of those at once.
template <int kBatch>
__device__ __forceinline__ float AddUpKeyBlocks(const AttentionInput& input, TokenPlace place,
                                                int head, int element) {
  const int last = place.position / kBlockKeys;
  BlockSoftmax softmax = input.FirstSoftmax(head);
  float total = 0.0F;
#pragma unroll 1
  for (int first = input.scoring.FirstSeen(place.position) / kBlockKeys; first <= last;
       first += kBatch) {
    float4 summaries[kBatch];
    float sums[kBatch];
#pragma unroll
    for (int b = 0; b < kBatch; ++b) {
      const float* partial = BlockPartialOf(input, place, min(first + b, last) * kBlockKeys, head);
      summaries[b] = *reinterpret_cast<const float4*>(partial + input.heads.PaddedSize());
      sums[b] = partial[element];
    }
#pragma unroll
    for (int b = 0; b < kBatch; ++b) {
      if (first + b > last) break;
      total = softmax.Add({summaries[b].x, summaries[b].y, summaries[b].z}).Apply(total, sums[b]);
    }
  }
  return BlockSoftmax::Finish(total, 1 / softmax.weight);
}

// The grid is (block of the output's columns, row), and a thread takes one element.
template <int kBatch>
__global__ void __launch_bounds__(kBlockDepth)
    FinishQueries(const __grid_constant__ AttentionInput input, Matrix out, RoundedX rounded) {
  __shared__ __align__(16) float outputs[kBlockDepth];
  AllowNextKernel();
  const TokenPlace place = input.places[blockIdx.y];
  const int size = static_cast<int>(input.heads.size);
  const int column = blockIdx.x * kBlockDepth + threadIdx.x;
  WaitForPreviousKernel();
  const float output = column < out.columns
                           ? AddUpKeyBlocks<kBatch>(input, place, column / size, column % size)
                           : 0.0F;
  if (input.rounded == nullptr) {
    if (column < out.columns) out.Row(blockIdx.y)[column] = output;
    return;
  }
  outputs[threadIdx.x] = output;
  __syncthreads();
  if (threadIdx.x >= kWarpSize) return;
  Chunk chunk[1];
  LoadChunk(outputs + ChunkColumn(0), kChunkElements, chunk[0]);
  StoreRoundedBlock(rounded, blockIdx.y, blockIdx.x, chunk);
}

template <int kStrips>
void LaunchFor(const AttentionInput& input, const Queue& queue) {
  constexpr size_t kBytes = sizeof(typename Strips<kStrips>::Shared);
  const int group = static_cast<int>(input.heads.queries / input.heads.keys);
  const dim3 blocks(input.MostBlocksSeen(kBlockKeys) * CeilDiv(group, kTileQueries),
                    input.heads.keys, input.qkv.rows);
  AllowSharedBytes(reinterpret_cast<const void*>(SumKeyBlocks<kStrips>), kBytes);
  Launch(queue, SumKeyBlocks<kStrips>, {blocks, kWarps * kWarpSize, kBytes}, input, group);
}

}  // namespace

void BlockDecode(const AttentionInput& input, const Matrix& out, const Queue& queue) {
  const int strips = HeadStrips(input.heads.size);
  (strips == 1   ? LaunchFor<1>
   : strips == 2 ? LaunchFor<2>
   : strips == 4 ? LaunchFor<4>
                 : LaunchFor<8>)(input, queue);
  const RoundedX rounded(input.rounded, out);
  // A large batch of loads takes so many registers that it pays only for long sequences.
  Launch(queue, input.MostBlocksSeen(kBlockKeys) > 16 ? FinishQueries<32> : FinishQueries<8>,
         {dim3(rounded.blocks, out.rows), kBlockDepth}, input, out, rounded);
}

}  // namespace reprofarm::cuda
