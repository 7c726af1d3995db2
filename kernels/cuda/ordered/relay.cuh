// Which tiles a block computes, and the relay of a tile from one block to the next; see Relay.
#pragma once

#include "kernels/cuda/ordered/common.cuh"

namespace reprofarm::cuda {

// A block's share of one tile: rounds `begin` up to `end`. `finishes` is set if it has the last.
struct TileRange {
  TileOrigin origin;
  int begin;
  int end;
  bool finishes;
};

// Calls `run` with each of this block's ranges, in descending order of tile. So the block first
// passes on the tile that it only begins, and waits last for the tile that the block before began.
template <typename Shape, typename Run>
__device__ __forceinline__ void ForEachTileRange(const Matrix& y, const Relay& relay, int rounds,
                                                 Run run) {
  rounds = max(rounds, 1);
  int first_tile = blockIdx.x;
  int begin = 0;  // Both count rounds from the start of the first tile.
  int end = rounds;
  if (const int sharer = blockIdx.x - relay.whole_tiles; sharer >= 0) {
    const int64_t all = int64_t{relay.tiles} * rounds;
    const int64_t start = all * sharer / relay.sharing_blocks;
    first_tile = relay.whole_tiles + static_cast<int>(start / rounds);
    begin = static_cast<int>(start % rounds);
    end = begin + static_cast<int>(all * (sharer + 1) / relay.sharing_blocks - start);
  }
#pragma unroll 1
  for (int tile = (end - 1) / rounds; tile >= 0; --tile) {
    const int leg_end = min(end - tile * rounds, rounds);
    run(TileRange{TileOriginOf(first_tile + tile, y, Shape::kRows, Shape::kColumns),
                  tile == 0 ? begin : 0, leg_end, leg_end == rounds});
  }
}

// Passes a tile's totals to the next block through global memory. All threads of a block take part.
template <typename Shape>
class TotalsHandoff {
 public:
  // Waits for the previous block's totals. This cannot deadlock: that block started earlier, and
  // waits for nothing before it passes them on.
  __device__ static TotalsHandoff Take(const Relay& relay) {
    const TotalsHandoff handoff(relay, 0);
    if (threadIdx.x == 0) {
      while (atomicExch(handoff.is_ready_, 0) == 0) __nanosleep(100);
      __threadfence();
    }
    __syncthreads();
    return handoff;
  }
  // Overwrites what it reads with NaN, so that stale totals cannot hide a lost store later.
  __device__ float4 Read(int run) const {
    const float4 totals = __ldcg(totals_ + run);
    const float poison = FloatFromBits(0xFFFFFFFF);
    __stcg(totals_ + run, {poison, poison, poison, poison});
    return totals;
  }

  __device__ static TotalsHandoff ForNextBlock(const Relay& relay) {
    return TotalsHandoff(relay, 1);
  }
  __device__ void Write(int run, float4 totals) const { __stcg(totals_ + run, totals); }
  __device__ void HandOn() const {
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) atomicExch(is_ready_, 1);
  }

 private:
  __device__ TotalsHandoff(const Relay& relay, int ahead) {
    const int sharer = blockIdx.x - relay.whole_tiles + ahead;
    totals_ =
        reinterpret_cast<float4*>(relay.totals) + sharer * (Shape::kRows * Shape::kColumns / 4);
    is_ready_ = relay.is_ready + sharer;
  }

  float4* totals_;
  int* is_ready_;
};

}  // namespace reprofarm::cuda
