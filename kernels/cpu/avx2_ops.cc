// Attention and SwiGLU. Loops over Exp are left to the compiler's vectoriser, so that the function
// keeps its one source.
#include <immintrin.h>

#include <algorithm>
#include <array>

#include "kernels/cpu/avx2.h"

namespace reprofarm::avx2 {
namespace {

constexpr int64_t kVectors = kKeyBlock / kLanes;

// out[i] = the sum over ascending j of factors[j] * rows[j * stride + i], for i below kKeyBlock.
REPROFARM_AVX2 void CombineRows(const float* factors, int64_t count, const float* rows,
                                int64_t stride, float* out) {
  __m256 sums[kVectors] = {};
  for (int64_t j = 0; j < count; ++j, rows += stride) {
    const __m256 factor = _mm256_set1_ps(factors[j]);
#pragma GCC unroll 8
    for (int64_t v = 0; v < kVectors; ++v) {
      sums[v] = _mm256_fmadd_ps(factor, _mm256_loadu_ps(rows + (v * kLanes)), sums[v]);
    }
  }
#pragma GCC unroll 8
  for (int64_t v = 0; v < kVectors; ++v) _mm256_storeu_ps(out + (v * kLanes), sums[v]);
}

// The same for whole rows of any width.
REPROFARM_AVX2 void CombineValues(const float* weights, int64_t count, const float* values,
                                  int64_t size, float* out) {
  int64_t done = 0;
  for (; done + kKeyBlock <= size; done += kKeyBlock) {
    CombineRows(weights, count, values + done, size, out + done);
  }
  std::fill(out + done, out + size, 0.0F);
  for (int64_t j = 0; j < count; ++j) {
    for (int64_t d = done; d < size; ++d) out[d] = Fma(weights[j], values[(j * size) + d], out[d]);
  }
}

// Turns the first `count` dot products into softmax weights and the rest into zeros. Returns the
// largest score.
REPROFARM_AVX2 float Weigh(std::array<float, kKeyBlock>& block, int64_t count, float scale) {
  std::fill(block.begin() + count, block.end(), 0.0F);
  float max = NegativeInfinity();
  for (int64_t j = 0; j < count; ++j) max = Larger(max, block[j] * scale);
  for (int64_t j = 0; j < count; ++j) block[j] = Exp((block[j] * scale) - max);
  return max;
}

}  // namespace

REPROFARM_AVX2 void AttendHead(const AttentionInput& input, int64_t row, int64_t head, float* out) {
  const TokenPlace place = input.places[row];
  const int64_t size = input.heads.size;
  const int64_t key_head = input.heads.KeyHeadOf(head);
  float max = NegativeInfinity();
  float weight = 0.0F;
  std::fill_n(out, size, 0.0F);
  for (int64_t start = 0; start <= place.position; start += kKeyBlock) {
    const int64_t slot = place.first_slot + start;
    const int64_t count = std::min<int64_t>(kKeyBlock, place.position + 1 - start);
    std::array<float, kKeyBlock> block;
    CombineRows(input.Head(row, head), size, input.CachedKey(key_head, slot), kKeyBlock,
                block.data());
    const SoftmaxMerge merge = SoftmaxMerge::Of(max, Weigh(block, count, input.heads.ScoreScale()));
    std::array<float, kMaxHeadSize> sum;
    CombineValues(block.data(), count, input.CachedValue(key_head, slot), size, sum.data());
    max = merge.max;
    weight = merge.Apply(weight, PairwiseSum(block.data(), kKeyBlock));
    for (int64_t d = 0; d < size; ++d) out[d] = merge.Apply(out[d], sum[d]);
  }
  for (int64_t d = 0; d < size; ++d) out[d] = Canonical(out[d] / weight);
}

REPROFARM_AVX2 void SwiGlu(const Matrix& gate_up, const Matrix& out) {
  const int64_t width = out.columns;
  for (int64_t row = 0; row < out.rows; ++row) {
    const float* gate = gate_up.Row(row);
    float* __restrict result = out.Row(row);
    for (int64_t i = 0; i < width; ++i) result[i] = GatedSilu(gate[i], gate[width + i]);
  }
}

}  // namespace reprofarm::avx2
