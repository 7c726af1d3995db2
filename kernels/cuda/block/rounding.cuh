// Rounds vectors to the integers of `block` arithmetic. Each lane holds chunks of a vector.
#pragma once

#include <cuda_fp16.h>

#include "kernels/cuda/block/layout.h"
#include "kernels/cuda/ptx/warp.cuh"

namespace reprofarm::cuda {

using Chunk = float[kChunkElements];

// Loads the chunk at `from`, of which the first `valid` elements exist. The others read as zeros.
__device__ __forceinline__ void LoadChunk(const float* from, int64_t valid, Chunk& chunk) {
  if (valid >= kChunkElements && reinterpret_cast<uintptr_t>(from) % sizeof(float4) == 0) {
#pragma unroll
    for (int i = 0; i < kChunkElements; i += 4) {
      const float4 four = *reinterpret_cast<const float4*>(from + i);
      chunk[i] = four.x, chunk[i + 1] = four.y, chunk[i + 2] = four.z, chunk[i + 3] = four.w;
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < kChunkElements; ++i) chunk[i] = i < valid ? from[i] : 0.0F;
}

// Two rounded elements as FP16, the first in the low half. The vector must be finite.
__device__ __forceinline__ uint32_t RoundPair(const Rounding& rounding, float first, float second) {
  return BitCast<uint32_t>(__floats2half2_rn(rounding.Nearest(first), rounding.Nearest(second)));
}

__device__ __forceinline__ uint4 RoundChunk(const Rounding& rounding, const Chunk& chunk) {
  if (rounding.factor == 0) return {};
  return {RoundPair(rounding, chunk[0], chunk[1]), RoundPair(rounding, chunk[2], chunk[3]),
          RoundPair(rounding, chunk[4], chunk[5]), RoundPair(rounding, chunk[6], chunk[7])};
}

// These two reduce over the chunks of each run of kLanes lanes.
template <int kLanes, int kChunks>
__device__ __forceinline__ uint32_t LargestMagnitude(const Chunk (&chunks)[kChunks]) {
  uint32_t largest = 0;
#pragma unroll
  for (int i = 0; i < kChunks * kChunkElements; ++i) {
    largest = max(largest, MagnitudeBits(chunks[i / kChunkElements][i % kChunkElements]));
  }
  return WarpMax<kLanes>(largest);
}

template <int kLanes, int kChunks>
__device__ __forceinline__ uint32_t SumOfSquares(const NormBound& bound,
                                                 const Chunk (&chunks)[kChunks]) {
  uint32_t squares = 0;
#pragma unroll
  for (int i = 0; i < kChunks * kChunkElements; ++i) {
    squares += bound.Square(chunks[i / kChunkElements][i % kChunkElements]);
  }
  return WarpSum<kLanes>(squares);
}

// How to round the block that each run of kLanes lanes holds.
template <int kLanes, int kChunks>
__device__ __forceinline__ Rounding RoundingByNorm(const Chunk (&chunks)[kChunks]) {
  const NormBound bound(LargestMagnitude<kLanes>(chunks));
  return bound.ToRounding(SumOfSquares<kLanes>(bound, chunks));
}

// The first column of this lane's chunk, when a warp holds one block of a row.
__device__ __forceinline__ int ChunkColumn(int block) {
  return block * kBlockDepth + threadIdx.x % kWarpSize * kChunkElements;
}

// A warp rounds and stores the block of x that it holds.
__device__ __forceinline__ void StoreRoundedBlock(const RoundedX& x, int64_t row, int block,
                                                  const Chunk (&chunk)[1]) {
  const Rounding rounding = RoundingByNorm<kWarpSize>(chunk);
  const int lane = threadIdx.x % kWarpSize;
  const int strip = block * kStripsInBlock + lane / kRowChunks;
  const int in_group = row % kSwizzledRows;
  if (lane == 0) x.Scales(block)[row] = rounding.scale;
  if (strip >= x.strips) return;
  *reinterpret_cast<uint4*>(x.Row(strip, row - in_group) +
                            OffsetInStrip(in_group, lane % kRowChunks)) =
      RoundChunk(rounding, chunk[0]);
}

// Stores the chunk that starts at `column` in a row of weights, keys or values, padding included.
__device__ __forceinline__ void StoreChunk(const Tensor& tensor, int64_t row, int64_t column,
                                           uint4 chunk) {
  if (column >= tensor.layout.padded_columns) return;
  *reinterpret_cast<uint4*>(static_cast<uint16_t*>(tensor.data) +
                            tensor.layout.Offset(row, column)) = chunk;
}

}  // namespace reprofarm::cuda
