// Attention for one row of each sequence, which is bound by reading the cache. In the first kernel
// each warp takes one key block for a few query heads. The second merges each query's blocks in
// ascending order, as the reference does.
#include "kernels/cuda/attention/tile.cuh"
#include "kernels/cuda/ptx/basic.cuh"
#include "kernels/cuda/runtime/ops.h"

namespace reprofarm::cuda {
namespace {

constexpr int kLaneQueries = 2;
constexpr int kQueries = 2 * kLaneQueries;
constexpr int kLoads = 32;

// A partial result holds PaddedSize() sums, followed by these two floats.
enum PartialTail { kMax, kWeight };

__device__ float* PartialOf(const AttentionInput& input, TokenPlace place, int start,
                            int64_t head) {
  const int slot = input.cache.SlotOf(place.first_slot, start);
  return input.partials +
         (slot / kKeyBlock * input.heads.queries + head) * input.heads.PartialSize();
}

// The grid is (seen key block × tile of a key head's query heads, key head, row).
template <int kRuns>
__global__ void __launch_bounds__(kWarpSize) AttendBlocks(const AttentionInput input, int group) {
  using Tile = QueryTile<kLaneQueries, kRuns, kLoads>;
  __shared__ typename Tile::Shared shared;
  const int tiles = static_cast<int>(CeilDiv(group, kQueries));
  const int first = blockIdx.x % tiles * kQueries;
  const int key_head = blockIdx.y;
  // No kernel writes this, so it can be read before WaitForPreviousKernel.
  const TokenPlace place = input.places[blockIdx.z];
  const int first_seen = input.scoring.FirstSeen(place.position);
  const int start = (first_seen / kKeyBlock + blockIdx.x / tiles) * kKeyBlock;
  WaitForPreviousKernel();
  if (start > place.position) return;

  const int count = min(kQueries, group - first);
  const int end = min(kKeyBlock, place.position + 1 - start);
  Tile tile(input, key_head, blockIdx.z * group + first, count, shared);
  typename Tile::Partial block;
  tile.Attend(place.first_slot, start, end, start >= first_seen && end == kKeyBlock,
              {place.position, place.position}, block);
#pragma unroll
  for (int q = 0; q < kLaneQueries; ++q) {
    if (Tile::Query(q) >= count) break;
    float* partial = PartialOf(input, place, start, key_head * group + first + Tile::Query(q));
#pragma unroll
    for (int i = 0; i < 4 * kRuns; i += 4) {
      if (Tile::Element(i) >= input.heads.size) break;
      const float* sums = &block.sums[q][i];
      *reinterpret_cast<float4*>(partial + Tile::Element(i)) = {sums[0], sums[1], sums[2], sums[3]};
    }
    if (threadIdx.x % kHalfWarp == 0) {
      partial[input.heads.PaddedSize() + kMax] = block.max[q];
      partial[input.heads.PaddedSize() + kWeight] = block.weight[q];
    }
  }
}

// The grid is (query head, row), and a thread takes one element.
__global__ void __launch_bounds__(kMaxHeadSize)
    MergeBlocks(const AttentionInput input, Matrix out) {
  constexpr int kBatch = 16;
  AllowNextKernel();
  const TokenPlace place = input.places[blockIdx.y];
  WaitForPreviousKernel();
  const int last = place.position / kKeyBlock;
  float max = input.FirstMax(blockIdx.x);
  float weight = input.FirstWeight();
  float sum = 0.0F;
  for (int first = input.scoring.FirstSeen(place.position) / kKeyBlock; first <= last;
       first += kBatch) {
    float2 tails[kBatch];
    float sums[kBatch];
#pragma unroll
    for (int b = 0; b < kBatch; ++b) {
      const float* partial = PartialOf(input, place, min(first + b, last) * kKeyBlock, blockIdx.x);
      tails[b] = *reinterpret_cast<const float2*>(partial + input.heads.PaddedSize());
      sums[b] = partial[threadIdx.x];
    }
#pragma unroll
    for (int b = 0; b < kBatch; ++b) {
      const SoftmaxMerge merge = SoftmaxMerge::Of(max, tails[b].x);
      const bool exists = first + b <= last;
      max = merge.max;  // A repeated block changes no maximum.
      weight = exists ? merge.Apply(weight, tails[b].y) : weight;
      sum = exists ? merge.Apply(sum, sums[b]) : sum;
    }
  }
  out.Row(blockIdx.y)[blockIdx.x * input.heads.size + threadIdx.x] = Canonical(sum / weight);
}

}  // namespace

void AttendByBlocks(const AttentionInput& input, const Matrix& out, const Queue& queue) {
  const Heads& heads = input.heads;
  const int group = static_cast<int>(heads.queries / heads.keys);
  const auto kernel = heads.size <= kRunLength       ? AttendBlocks<1>
                      : heads.size <= 2 * kRunLength ? AttendBlocks<2>
                      : heads.size <= 4 * kRunLength ? AttendBlocks<4>
                                                     : AttendBlocks<8>;
  const dim3 blocks(input.MostBlocksSeen(kKeyBlock) * CeilDiv(group, kQueries), heads.keys,
                    out.rows);
  Launch(queue, kernel, {blocks, kWarpSize}, input, group);
  Launch(queue, MergeBlocks, {dim3(heads.queries, out.rows), static_cast<int>(heads.size)}, input,
         out);
}

}  // namespace reprofarm::cuda
