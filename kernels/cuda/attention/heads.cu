// PrepareHeads: one warp normalises and rotates one head of one row, and caches keys and values.
#include "kernels/cuda/block/rounding.cuh"
#include "kernels/cuda/ptx/basic.cuh"
#include "kernels/cuda/ptx/warp.cuh"
#include "kernels/cuda/runtime/ops.h"

namespace reprofarm::cuda {
namespace {

constexpr int kWarps = 4;

// A head has at most kNormLanes elements, so each of the norm's partial sums is a single square.
__device__ float InverseRmsOfHead(const float* values, int size, float epsilon) {
  static_assert(kMaxHeadSize <= kNormLanes);
  constexpr int kRun = kNormLanes / kWarpSize;
  const int first = threadIdx.x % kWarpSize * kRun;
  float squares[kRun];
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    squares[i] = first + i < size ? values[first + i] * values[first + i] : 0.0F;
  }
  const float sum = ((squares[0] + squares[1]) + (squares[2] + squares[3])) +
                    ((squares[4] + squares[5]) + (squares[6] + squares[7]));
  return InverseRms(WarpSum(sum), size, epsilon);
}

// A warp rounds a finished key, and the value that goes with it, into a scaled cache.
__device__ void CacheRounded(const AttentionInput& input, int key_head, int slot) {
  const Heads& heads = input.heads;
  const int column = ChunkColumn(0);
  const float* first = input.Head(blockIdx.x, heads.queries + key_head) + column;
  Chunk key[1];
  Chunk value[1];
  LoadChunk(first, heads.size - column, key[0]);
  LoadChunk(first + heads.keys * heads.size, heads.size - column, value[0]);
  const Rounding of_key = RoundingByNorm<kWarpSize>(key);
  const Rounding of_value = ValueRounding(LargestMagnitude<kWarpSize>(value));
  const KvCache& cache = input.cache;
  const int64_t row = cache.RowOf(key_head, slot);
  StoreChunk(cache.keys, row, column, RoundChunk(of_key, key[0]));
  StoreChunk(cache.values, row, column, RoundChunk(of_value, value[0]));
  if (column > 0) return;
  cache.keys.scales[row] = of_key.scale;
  cache.values.scales[row] = IsNan(of_key.scale) ? of_key.scale : of_value.scale;
}

// With kIsScaled, a key's warp caches its value too.
template <bool kIsScaled>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    PrepareRowHeads(AttentionInput input, HeadSteps steps) {
  AllowNextKernel();
  WaitForPreviousKernel();
  const Heads& heads = input.heads;
  const int head = blockIdx.y * kWarps + threadIdx.x / kWarpSize;
  if (head >= heads.queries + (kIsScaled ? 1 : 2) * heads.keys) return;
  const bool is_query = head < heads.queries;
  const bool is_value = head >= heads.queries + heads.keys;
  const int size = static_cast<int>(heads.size);
  const int pairs = size / 2;
  const TokenPlace place = input.places[blockIdx.x];
  const int slot = place.first_slot + place.position;
  float* values = input.Head(blockIdx.x, head);

  const float* gain = is_value ? nullptr : is_query ? steps.query_gain : steps.key_gain;
  const float inverse_rms = gain == nullptr ? 0.0F : InverseRmsOfHead(values, size, steps.epsilon);
  __syncwarp();
  for (int i = threadIdx.x % kWarpSize; i < pairs; i += kWarpSize) {
    float low = values[i];
    float high = values[pairs + i];
    if (is_value) {
      float* cached = input.CachedValue(head - heads.queries - heads.keys, slot);
      cached[i] = low;
      cached[pairs + i] = high;
      continue;
    }
    if (gain != nullptr) {
      low = Normalized(low, inverse_rms, gain[i]);
      high = Normalized(high, inverse_rms, gain[pairs + i]);
    }
    if (steps.rotations != nullptr)
      Rotate(steps.rotations[int64_t{place.position} * pairs + i], low, high);
    values[i] = low;
    values[pairs + i] = high;
    if (!kIsScaled && !is_query) {
      float* cached = input.CachedKey(head - heads.queries, slot);
      cached[i * kKeyBlock] = low;
      cached[(pairs + i) * kKeyBlock] = high;
    }
  }
  if (!kIsScaled || is_query) return;
  __syncwarp();
  CacheRounded(input, head - heads.queries, slot);
}

}  // namespace

void PrepareHeads(const AttentionInput& input, const HeadSteps& steps, const Queue& queue) {
  const bool is_scaled = input.cache.keys.is_scaled;
  const dim3 blocks(input.qkv.rows,
                    CeilDiv(input.heads.queries + (is_scaled ? 1 : 2) * input.heads.keys, kWarps));
  Launch(queue, is_scaled ? PrepareRowHeads<true> : PrepareRowHeads<false>,
         {blocks, kWarps * kWarpSize}, input, steps);
}

}  // namespace reprofarm::cuda
