// Which tiles a block computes, and the relay of a tile from one block to the next; see Relay.
#pragma once

#include "kernels/cuda/ordered/common.cuh"

namespace reprofarm::cuda {

// Rounds `begin` up to `end` of one tile.
struct Leg {
  TileOrigin origin;
  int begin;
  int end;
  bool finishes;
};

// Calls `run` with each of this block's legs, the last tile's first. So the block hands on the tile
// that it begins before it does anything else, and takes over the one that it finishes after all
// else.
template <typename Shape, typename Run>
__device__ __forceinline__ void ForEachLeg(const Matrix& y, const Relay& relay, int rounds,
                                           Run run) {
  rounds = max(rounds, 1);
  int first_tile = blockIdx.x;
  int begin = 0;  // Both count rounds from the start of the first tile.
  int end = rounds;
  if (const int runner = blockIdx.x - relay.whole_tiles; runner >= 0) {
    const int64_t all = int64_t{relay.tiles} * rounds;
    const int64_t start = all * runner / relay.runners;
    first_tile = relay.whole_tiles + static_cast<int>(start / rounds);
    begin = static_cast<int>(start % rounds);
    end = begin + static_cast<int>(all * (runner + 1) / relay.runners - start);
  }
#pragma unroll 1
  for (int tile = (end - 1) / rounds; tile >= 0; --tile) {
    const int leg_end = min(end - tile * rounds, rounds);
    run(Leg{TileOriginOf(first_tile + tile, y, Shape::kRows, Shape::kColumns),
            tile == 0 ? begin : 0, leg_end, leg_end == rounds});
  }
}

// A tile's totals on their way between two blocks. Every thread of a block takes part.
template <typename Shape>
class Baton {
 public:
  // Waits for the block before. That one started earlier, and waits for nothing before it hands on.
  __device__ static Baton Take(const Relay& relay) {
    const Baton baton(relay, 0);
    if (threadIdx.x == 0) {
      while (atomicExch(baton.is_ready_, 0) == 0) __nanosleep(100);
      __threadfence();
    }
    __syncthreads();
    return baton;
  }
  // It leaves poison behind, so that a lost store cannot pass for the last launch's.
  __device__ float4 Read(int run) const {
    const float4 totals = __ldcg(totals_ + run);
    const float poison = FloatFromBits(0xFFFFFFFF);
    __stcg(totals_ + run, {poison, poison, poison, poison});
    return totals;
  }

  __device__ static Baton ForNextBlock(const Relay& relay) { return Baton(relay, 1); }
  __device__ void Write(int run, float4 totals) const { __stcg(totals_ + run, totals); }
  __device__ void HandOn() const {
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) atomicExch(is_ready_, 1);
  }

 private:
  __device__ Baton(const Relay& relay, int ahead) {
    const int runner = blockIdx.x - relay.whole_tiles + ahead;
    totals_ =
        reinterpret_cast<float4*>(relay.totals) + runner * (Shape::kRows * Shape::kColumns / 4);
    is_ready_ = relay.is_ready + runner;
  }

  float4* totals_;
  int* is_ready_;
};

}  // namespace reprofarm::cuda
