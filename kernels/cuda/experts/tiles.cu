#include "kernels/cuda/experts/tiles.h"
#include "kernels/cuda/ptx/basic.cuh"

namespace reprofarm::cuda {
namespace {

constexpr int kCopyThreads = 256;

// One block does a counting sort. An expert's choices end up in any order, which changes no output.
__global__ void __launch_bounds__(kMaxExperts) SortChoices(const ExpertTiles tiles, int rows) {
  __shared__ int counts[kMaxExperts];
  __shared__ int next_places[kMaxExperts];
  const Choices& choices = tiles.choices;
  const int all = static_cast<int>(choices.Count());
  const int expert = threadIdx.x;
  counts[expert] = 0;
  __syncthreads();
  WaitForPreviousKernel();
#pragma unroll 4
  for (int i = threadIdx.x; i < all; i += kMaxExperts) atomicAdd(&counts[choices.Expert(i)], 1);
  __syncthreads();

  if (expert < choices.experts) {
    int place = 0;
    int tile = 0;
    for (int earlier = 0; earlier < expert; ++earlier) {
      place += (counts[earlier] + kSwizzledRows - 1) / kSwizzledRows * kSwizzledRows;
      tile += (counts[earlier] + rows - 1) / rows;
    }
    next_places[expert] = place;
    for (int done = 0; done < counts[expert]; done += rows)
      tiles.order.tiles[tile++] = {expert, place + done, min(rows, counts[expert] - done)};
    if (expert == choices.experts - 1) *tiles.order.count = tile;
  }
  __syncthreads();
#pragma unroll 4
  for (int i = threadIdx.x; i < all; i += kMaxExperts)
    tiles.order.choice_at[atomicAdd(&next_places[choices.Expert(i)], 1)] = i;
}

__device__ uint4& ChunkOf(const RoundedX& x, int strip, int row, int chunk) {
  const int in_group = row % kSwizzledRows;
  return *reinterpret_cast<uint4*>(x.Row(strip, row - in_group) + OffsetInStrip(in_group, chunk));
}

// The grid is (tile, block of K). A warp copies one block of one row at a time.
__global__ void __launch_bounds__(kCopyThreads)
    CopyToPlaces(const ExpertTiles tiles, RoundedX x, RoundedX sorted) {
  constexpr int kBlockChunks = kStripsInBlock * kRowChunks;
  WaitForPreviousKernel();
  if (blockIdx.x >= tiles.Count()) return;
  const ExpertTile tile = tiles.At(blockIdx.x);
  const int strip = blockIdx.y * kStripsInBlock + threadIdx.x % kBlockChunks / kRowChunks;
  const int chunk = threadIdx.x % kRowChunks;
  if (strip >= x.strips) return;
  for (int i = threadIdx.x / kBlockChunks; i < tile.count; i += kCopyThreads / kBlockChunks) {
    const int place = tile.first + i;
    const int row = tiles.RowOfXAt(place);
    const uint4 bytes = ChunkOf(x, strip, row, chunk);
    const float scale = x.Scales(blockIdx.y)[row];
    ChunkOf(sorted, strip, place, chunk) = bytes;
    if (threadIdx.x % kBlockChunks == 0) sorted.Scales(blockIdx.y)[place] = scale;
  }
}

}  // namespace

ExpertTiles CutIntoTiles(const ExpertProduct& product, const ExpertTiles::Order& order, int rows,
                         const Queue& queue) {
  const Choices& choices = product.choices;
  ExpertTiles tiles{.choices = choices,
                    .order = order,
                    .is_sorted = ExpertTiles::AreWorthSorting(choices),
                    .choices_per_row = static_cast<int>(product.ChoicesPerRowOfX()),
                    .most = static_cast<int>(choices.Count()),
                    .weight_stride = product.w.Stride()};
  if (!tiles.is_sorted) return tiles;
  tiles.most = static_cast<int>(ExpertTiles::MostTiles(choices.Count(), choices.experts, rows));
  Launch(queue, SortChoices, {dim3(1), kMaxExperts}, tiles, rows);
  return tiles;
}

void SortRoundedRows(const ExpertTiles& tiles, const RoundedX& x, const RoundedX& sorted,
                     const Queue& queue) {
  Launch(queue, CopyToPlaces, {dim3(tiles.most, x.blocks), kCopyThreads}, tiles, x, sorted);
}

}  // namespace reprofarm::cuda
