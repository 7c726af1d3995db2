// Rounds the operands of `block` straight from the caller's type, which saves a copy in FP32.
#include "capi/cuda/launchers.h"
#include "kernels/cuda/block/rounding.cuh"
#include "kernels/cuda/ptx/basic.cuh"

namespace reprofarm::capi {
namespace {

using cuda::Chunk;
using cuda::kChunkElements;
using cuda::kWarpSize;

constexpr int kWarps = 8;

// Like cuda::LoadChunk, for any type.
__device__ __forceinline__ void LoadAnyChunk(Input from, int64_t valid, Chunk& chunk) {
  if (from.type == kReprofarmF32)
    return cuda::LoadChunk(static_cast<const float*>(from.data), valid, chunk);
  if (valid >= kChunkElements && reinterpret_cast<uintptr_t>(from.data) % sizeof(uint4) == 0) {
    const uint4 loaded = *static_cast<const uint4*>(from.data);
    const uint32_t pairs[] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
    for (int i = 0; i < kChunkElements; ++i)
      chunk[i] = Widen(from.type, static_cast<uint16_t>(pairs[i / 2] >> (i % 2 * 16)));
    return;
  }
#pragma unroll
  for (int i = 0; i < kChunkElements; ++i) chunk[i] = i < valid ? from[i] : 0.0F;
}

// A warp rounds one block of one row. Neighbouring warps take neighbouring rows.
__global__ void __launch_bounds__(kWarps* kWarpSize)
    RoundX(Input x, Matrix shape, cuda::RoundedX rounded) {
  cuda::AllowNextKernel();
  const int64_t row = int64_t{blockIdx.x / rounded.blocks} * kWarps + threadIdx.x / kWarpSize;
  const int block = blockIdx.x % rounded.blocks;
  if (row >= shape.rows) return;
  const int column = cuda::ChunkColumn(block);
  Chunk chunk[1];
  LoadAnyChunk(x.From(row * shape.columns + column), shape.columns - column, chunk[0]);
  cuda::StoreRoundedBlock(rounded, row, block, chunk);
}

// Each run of kLanes lanes rounds the key and the value of one slot, and an empty slot gets zeros.
// The grid is (slots, key head), and the slots fill its blocks.
template <int kLanes, int kChunks>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    RoundKeys(const __grid_constant__ ReprofarmAttention job,
              const __grid_constant__ KvCache cache) {
  const int64_t slot = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) / kLanes;
  const int32_t token = job.key_of_slot[slot];
  const auto column = [](int c) { return (c * kLanes + threadIdx.x % kLanes) * kChunkElements; };
  const auto load = [&](const ReprofarmHeads& heads, Chunk(&chunks)[kChunks]) {
    const Input head = HeadAt(heads, job.type, max(token, 0), job.key_tokens, blockIdx.y);
#pragma unroll
    for (int c = 0; c < kChunks; ++c)
      LoadAnyChunk(head.From(column(c)), token < 0 ? 0 : job.head_size - column(c), chunks[c]);
  };
  Chunk key[kChunks];
  Chunk value[kChunks];
  load(job.keys, key);
  load(job.values, value);
  const Rounding of_key = cuda::RoundingByNorm<kLanes>(key);
  const Rounding of_value = ValueRounding(cuda::LargestMagnitude<kLanes>(value));
  const int64_t row = cache.RowOf(blockIdx.y, slot);
#pragma unroll
  for (int c = 0; c < kChunks; ++c) {
    cuda::StoreChunk(cache.keys, row, column(c), cuda::RoundChunk(of_key, key[c]));
    cuda::StoreChunk(cache.values, row, column(c), cuda::RoundChunk(of_value, value[c]));
  }
  if (threadIdx.x % kLanes > 0) return;
  cache.keys.scales[row] = of_key.scale;
  cache.values.scales[row] = IsNan(of_key.scale) ? of_key.scale : of_value.scale;
}

}  // namespace

void LaunchRoundX(Input x, const Matrix& shape, void* rounded, const cuda::Queue& queue) {
  const cuda::RoundedX to(rounded, shape);
  cuda::Launch(queue, RoundX, {dim3(CeilDiv(shape.rows, kWarps) * to.blocks), kWarps * kWarpSize},
               x, shape, to);
}

void LaunchRoundKeys(const ReprofarmAttention& job, const KvCache& cache,
                     const cuda::Queue& queue) {
  const auto launch = [&](auto kernel, int lanes) {
    constexpr int kThreads = kWarps * kWarpSize;
    cuda::Launch(queue, kernel, {dim3(job.slots * lanes / kThreads, job.key_heads), kThreads}, job,
                 cache);
  };
  const int strips = cuda::HeadStrips(job.head_size);
  if (strips <= 2) return launch(RoundKeys<16, 1>, 16);
  launch(strips == 4 ? RoundKeys<kWarpSize, 1> : RoundKeys<kWarpSize, 2>, kWarpSize);
}

}  // namespace reprofarm::capi
