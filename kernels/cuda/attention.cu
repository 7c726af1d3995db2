// One block computes one query head of one row. In each round its warps take a key block each, and
// then thread d merges element d of those blocks in ascending order.
#include "kernels/cuda/ops.h"
#include "kernels/cuda/warp.cuh"

namespace reprofarm::cuda {
namespace {

constexpr int kThreads = kMaxHeadSize;
constexpr int kWarps = kThreads / kWarpSize;
static_assert(kKeyBlock == 2 * kWarpSize, "a lane scores two neighbouring keys");

struct BlockResult {
  float weights[kKeyBlock];
  float sum[kMaxHeadSize];
  float max;
  float weight;
};

// Called by one warp for the first `count` keys from `slot` on.
__device__ void AttendBlock(const AttentionInput& input, const float* query, int64_t key_head,
                            int64_t slot, int count, BlockResult& result) {
  const int lane = threadIdx.x % kWarpSize;
  const int size = static_cast<int>(input.heads.size);
  const bool has_first = 2 * lane < count;
  const bool has_second = 2 * lane + 1 < count;

  const auto* keys = reinterpret_cast<const float2*>(input.CachedKey(key_head, slot)) + lane;
  float2 dots = {};
#pragma unroll 16
  for (int d = 0; d < size; ++d) {
    const float2 key = keys[d * kWarpSize];
    dots = {Fma(query[d], key.x, dots.x), Fma(query[d], key.y, dots.y)};
  }
  const float2 scores = {dots.x * input.heads.ScoreScale(), dots.y * input.heads.ScoreScale()};
  float max = has_first ? Larger(NegativeInfinity(), scores.x) : NegativeInfinity();
  max = WarpMax(has_second ? Larger(max, scores.y) : max);

  const float first = has_first ? Exp(scores.x - max) : 0.0F;
  const float second = has_second ? Exp(scores.y - max) : 0.0F;
  const float weight = WarpSum(first + second);
  result.weights[2 * lane] = first;
  result.weights[2 * lane + 1] = second;
  if (lane == 0) {
    result.max = max;
    result.weight = weight;
  }
  __syncwarp();

  const float* values = input.CachedValue(key_head, slot);
  for (int d = 2 * lane; d < size; d += 2 * kWarpSize) {
    float2 sum = {};
#pragma unroll 16
    for (int j = 0; j < count; ++j) {
      const float2 value = *reinterpret_cast<const float2*>(values + j * size + d);
      sum = {Fma(result.weights[j], value.x, sum.x), Fma(result.weights[j], value.y, sum.y)};
    }
    result.sum[d] = sum.x;
    result.sum[d + 1] = sum.y;
  }
}

__global__ void __launch_bounds__(kThreads) AttendHeads(AttentionInput input, Matrix out) {
  __shared__ float query[kMaxHeadSize];
  __shared__ BlockResult results[kWarps];
  const int64_t row = blockIdx.x;
  const int64_t head = blockIdx.y;
  const TokenPlace place = input.places[row];
  const int warp = threadIdx.x / kWarpSize;
  const int d = threadIdx.x;
  const bool has_element = d < input.heads.size;
  const int blocks = place.position / kKeyBlock + 1;
  if (has_element) query[d] = input.Head(row, head)[d];

  float max = NegativeInfinity();
  float weight = 0.0F;
  float sum = 0.0F;
  for (int first = 0; first < blocks; first += kWarps) {
    __syncthreads();
    const int start = (first + warp) * kKeyBlock;
    if (start <= place.position) {
      AttendBlock(input, query, input.heads.KeyHeadOf(head), place.first_slot + start,
                  min(kKeyBlock, place.position + 1 - start), results[warp]);
    }
    __syncthreads();
    for (int b = 0; has_element && b < min(kWarps, blocks - first); ++b) {
      const SoftmaxMerge merge = SoftmaxMerge::Of(max, results[b].max);
      max = merge.max;
      weight = merge.Apply(weight, results[b].weight);
      sum = merge.Apply(sum, results[b].sum[d]);
    }
  }
  if (has_element) out.Row(row)[head * input.heads.size + d] = Canonical(sum / weight);
}

}  // namespace

void Attend(const AttentionInput& input, const Matrix& out, cudaStream_t stream) {
  AttendHeads<<<dim3(out.rows, input.heads.queries), kThreads, 0, stream>>>(input, out);
  Check(cudaGetLastError(), "launch attention");
}

}  // namespace reprofarm::cuda
