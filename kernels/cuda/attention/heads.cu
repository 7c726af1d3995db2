// PrepareHeads: one warp normalises and rotates one head of one row, and caches keys and values.
#include "kernels/cuda/block/rounding.cuh"
#include "kernels/cuda/ptx/basic.cuh"
#include "kernels/cuda/ptx/warp.cuh"
#include "kernels/cuda/runtime/ops.h"

namespace reprofarm::cuda {
namespace {

constexpr int kWarps = 4;

// A lane has eight neighbouring ones of the norm's partial sums.
__device__ float InverseRmsOfHead(const float* values, int size, float epsilon) {
  constexpr int kRun = kNormLanes / kWarpSize;
  float squares[kRun] = {};
  for (int first = threadIdx.x % kWarpSize * kRun; first < size; first += kNormLanes) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (first + i < size) squares[i] = Fma(values[first + i], values[first + i], squares[i]);
    }
  }
  const float sum = ((squares[0] + squares[1]) + (squares[2] + squares[3])) +
                    ((squares[4] + squares[5]) + (squares[6] + squares[7]));
  return InverseRms(WarpSum(sum), size, epsilon);
}

// A warp rounds a finished key, and the value that goes with it, into a scaled cache.
template <int kChunks>
__device__ void CacheRounded(const AttentionInput& input, int key_head, int slot) {
  const Heads& heads = input.heads;
  Chunk key[kChunks];
  Chunk value[kChunks];
#pragma unroll
  for (int c = 0; c < kChunks; ++c) {
    const float* first = input.Head(blockIdx.x, heads.queries + key_head) + ChunkColumn(c);
    LoadChunk(first, heads.size - ChunkColumn(c), key[c]);
    LoadChunk(first + heads.keys * heads.size, heads.size - ChunkColumn(c), value[c]);
  }
  const Rounding of_key = RoundingByNorm<kWarpSize>(key);
  const Rounding of_value = ValueRounding(LargestMagnitude<kWarpSize>(value));
  const KvCache& cache = input.cache;
  const int64_t row = cache.RowOf(key_head, slot);
#pragma unroll
  for (int c = 0; c < kChunks; ++c) {
    StoreChunk(cache.keys, row, ChunkColumn(c), RoundChunk(of_key, key[c]));
    StoreChunk(cache.values, row, ChunkColumn(c), RoundChunk(of_value, value[c]));
  }
  if (threadIdx.x % kWarpSize > 0) return;
  cache.keys.scales[row] = of_key.scale;
  cache.values.scales[row] = IsNan(of_key.scale) ? of_key.scale : of_value.scale;
}

__device__ void CacheAsFloats(const AttentionInput& input, int key_head, int slot) {
  const Heads& heads = input.heads;
  const float* key = input.Head(blockIdx.x, heads.queries + key_head);
  const float* value = key + heads.keys * heads.size;
  for (int d = threadIdx.x % kWarpSize; d < heads.size; d += kWarpSize) {
    const float2 both = {key[d], value[d]};
    input.CachedKey(key_head, slot)[d * kKeyBlock] = both.x;
    input.CachedValue(key_head, slot)[d] = both.y;
  }
}

// A lane takes a pair of elements through both steps. Elements that do not rotate pair with their
// neighbours.
__device__ void NormalizeAndRotate(const HeadSteps& steps, const float* gain, int position,
                                   int size, float* values) {
  const float inverse_rms = gain == nullptr ? 0.0F : InverseRmsOfHead(values, size, steps.epsilon);
  const int pairs = steps.rotations == nullptr ? 0 : static_cast<int>(steps.Pairs(size));
  __syncwarp();
  for (int i = threadIdx.x % kWarpSize; i < size / 2; i += kWarpSize) {
    const bool are_neighbours = steps.pairs_neighbours || i >= pairs;
    const int first = are_neighbours ? 2 * i : i;
    const int second = first + (are_neighbours ? 1 : pairs);
    float low = values[first];
    float high = values[second];
    if (gain != nullptr) {
      low = Normalized(low, inverse_rms, gain[first]);
      high = Normalized(high, inverse_rms, gain[second]);
    }
    if (i < pairs) Rotate(steps.RotationsOf(blockIdx.x, position, size)[i], low, high);
    values[first] = low;
    values[second] = high;
  }
}

// A key's warp caches its value too.
template <void (*kCache)(const AttentionInput&, int, int)>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    PrepareRowHeads(const __grid_constant__ AttentionInput input, HeadSteps steps, int all_heads) {
  AllowNextKernel();
  const int head = blockIdx.y * kWarps + threadIdx.x / kWarpSize;
  const int key_head = head - static_cast<int>(input.heads.queries);
  const TokenPlace place = input.places[blockIdx.x];
  WaitForPreviousKernel();
  if (head >= all_heads) return;
  NormalizeAndRotate(steps, key_head < 0 ? steps.query_gain : steps.key_gain, place.position,
                     static_cast<int>(input.heads.size), input.Head(blockIdx.x, head));
  if (key_head < 0) return;
  __syncwarp();
  kCache(input, key_head, input.cache.SlotOf(place));
}

}  // namespace

void PrepareHeads(const AttentionInput& input, const HeadSteps& steps, const Queue& queue) {
  static_assert(kMaxHeadSize <= 2 * kBlockDepth);
  const auto heads =
      static_cast<int>(input.heads.queries + (input.HasKeys() ? input.heads.keys : 0));
  const auto kernel = !input.cache.keys.is_scaled       ? PrepareRowHeads<CacheAsFloats>
                      : input.heads.size <= kBlockDepth ? PrepareRowHeads<CacheRounded<1>>
                                                        : PrepareRowHeads<CacheRounded<2>>;
  Launch(queue, kernel, {dim3(input.qkv.rows, CeilDiv(heads, kWarps)), kWarps * kWarpSize}, input,
         steps, heads);
}

}  // namespace reprofarm::cuda
