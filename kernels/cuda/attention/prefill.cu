// Attention for many rows of a sequence. A warp takes a tile of queries through all their key
// blocks, and keeps their running sums in registers.
#include "kernels/cuda/attention/tile.cuh"
#include "kernels/cuda/ptx/basic.cuh"
#include "kernels/cuda/runtime/ops.h"

namespace reprofarm::cuda {
namespace {

constexpr int kWarps = 2;
constexpr int kLoads = 8;

template <int kLaneQueries, int kRuns>
class TileAttention {
 public:
  using Tile = QueryTile<kLaneQueries, kRuns, kLoads>;

  __device__ TileAttention(const AttentionInput& input, int first, int count,
                           typename Tile::Shared& shared)
      : input_(input),
        first_(first),
        count_(count),
        tile_(input, blockIdx.y, first, count, shared) {
#pragma unroll
    for (int q = 0; q < kLaneQueries; ++q) {
      running_.max[q] = input.FirstMax(Id(Tile::Query(q)).head);
      running_.weight[q] = input.FirstWeight();
    }
  }

  // If the tile's queries span several sequences, it processes one sequence at a time.
  __device__ __forceinline__ void Run() {
    const int lane = threadIdx.x % kWarpSize;
    const TokenPlace place = input_.places[Id(min(lane, count_ - 1)).row];
    for (unsigned waiting = __ballot_sync(kAllLanes, lane < count_); waiting != 0;) {
      const int first_slot = __shfl_sync(kAllLanes, place.first_slot, __ffs(waiting) - 1);
      const bool belongs = lane < count_ && place.first_slot == first_slot;
      waiting &= ~__ballot_sync(kAllLanes, belongs);
      RunSequence(first_slot, belongs ? place.position : Tile::kAbsent);
    }
  }

  __device__ __forceinline__ void Store(const Matrix& out) const {
#pragma unroll
    for (int q = 0; q < kLaneQueries; ++q) {
      if (Tile::Query(q) >= count_) break;
      const QueryId id = Id(Tile::Query(q));
      float* result = out.Row(id.row) + id.head * input_.heads.size;
#pragma unroll
      for (int i = 0; i < 4 * kRuns; ++i) {
        if (Tile::Element(i) >= input_.heads.size) break;
        result[Tile::Element(i)] = Canonical(running_.sums[q][i] / running_.weight[q]);
      }
    }
  }

 private:
  __device__ QueryId Id(int query) const {
    return QueryId::Of(input_.heads, blockIdx.y, first_ + query);
  }

  // Lane l passes the position of the tile's query l, or kAbsent if that is not in this sequence.
  __device__ __forceinline__ void RunSequence(int first_slot, int position) {
    const Scoring& scoring = input_.scoring;
    const int highest = WarpMax(position);
    const int lowest = -WarpMax(position == Tile::kAbsent ? -highest : -position);
    typename Tile::Positions positions;
#pragma unroll
    for (int q = 0; q < kLaneQueries; ++q)
      positions[q] = __shfl_sync(kAllLanes, position, Tile::Query(q));

    for (int start = scoring.FirstSeen(lowest) / kKeyBlock * kKeyBlock; start <= highest;
         start += kKeyBlock) {
      const bool sees_all = start >= scoring.FirstSeen(highest) && start + kKeyBlock - 1 <= lowest;
      typename Tile::Partial block;
      tile_.Attend(first_slot, start, min(kKeyBlock, highest + 1 - start), sees_all, positions,
                   block);
#pragma unroll
      for (int q = 0; q < kLaneQueries; ++q) {
        if (positions[q] >= start && scoring.FirstSeen(positions[q]) < start + kKeyBlock)
          Merge(q, block);
      }
    }
  }

  __device__ __forceinline__ void Merge(int q, const typename Tile::Partial& block) {
    const SoftmaxMerge merge = SoftmaxMerge::Of(running_.max[q], block.max[q]);
    running_.max[q] = merge.max;
    running_.weight[q] = merge.Apply(running_.weight[q], block.weight[q]);
#pragma unroll
    for (int i = 0; i < 4 * kRuns; ++i)
      running_.sums[q][i] = merge.Apply(running_.sums[q][i], block.sums[q][i]);
  }

  const AttentionInput& input_;
  int first_;
  int count_;
  Tile tile_;
  typename Tile::Partial running_ = {};
};

// The last rows see the most keys, so they start first.
template <int kLaneQueries, int kRuns>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    AttendTiles(const AttentionInput input, int queries, Matrix out) {
  using Attention = TileAttention<kLaneQueries, kRuns>;
  __shared__ typename Attention::Tile::Shared shared[kWarps];
  WaitForPreviousKernel();
  const int warp = threadIdx.x / kWarpSize;
  const int first = ((gridDim.x - 1 - blockIdx.x) * kWarps + warp) * 2 * kLaneQueries;
  if (first >= queries) return;
  Attention attention(input, first, min(2 * kLaneQueries, queries - first), shared[warp]);
  attention.Run();
  attention.Store(out);
}

template <int kLaneQueries, int kRuns>
void LaunchTiles(const AttentionInput& input, const Matrix& out, const Queue& queue) {
  const int64_t queries = out.rows * (input.heads.queries / input.heads.keys);
  const dim3 blocks(CeilDiv(queries, kWarps * 2 * kLaneQueries), input.heads.keys);
  Launch(queue, AttendTiles<kLaneQueries, kRuns>, {blocks, kWarps * kWarpSize}, input,
         static_cast<int>(queries), out);
}

}  // namespace

void AttendInTiles(const AttentionInput& input, const Matrix& out, const Queue& queue) {
  if (input.heads.size <= kRunLength) return LaunchTiles<8, 1>(input, out, queue);
  if (input.heads.size <= 2 * kRunLength) return LaunchTiles<8, 2>(input, out, queue);
  if (input.heads.size <= 4 * kRunLength) return LaunchTiles<4, 4>(input, out, queue);
  LaunchTiles<1, 8>(input, out, queue);
}

}  // namespace reprofarm::cuda
