// Attention and the element-wise operations. Loops over Exp are left to the compiler's vectoriser,
// so that the function keeps its one source.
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

// Turns the dot products from `begin` up to `end` into softmax weights and the rest into zeros.
// Returns the largest score.
REPROFARM_AVX2 float Weigh(std::array<float, kKeyBlock>& block, int64_t begin, int64_t end,
                           Scoring scoring) {
  std::fill(block.begin(), block.begin() + begin, 0.0F);
  std::fill(block.begin() + end, block.end(), 0.0F);
  for (int64_t j = begin; j < end; ++j) block[j] = scoring.Score(block[j]);
  float max = NegativeInfinity();
  for (int64_t j = begin; j < end; ++j) max = Larger(max, block[j]);
  for (int64_t j = begin; j < end; ++j) block[j] = Exp(block[j] - max);
  return max;
}

template <Elementwise::Kind kKind>
REPROFARM_AVX2 void ApplyKind(Elementwise operation, const float* y, int64_t count, float* out) {
  operation.kind = kKind;
  const int64_t arity = operation.Arity();
  for (int64_t i = 0; i < count; ++i)
    operation.Apply(y[arity * i], y[(arity * i) + arity - 1], out[i]);
}

}  // namespace

REPROFARM_AVX2 void AttendHead(const AttentionInput& input, int64_t row, int64_t head, float* out) {
  const TokenPlace place = input.places[row];
  const int64_t size = input.heads.size;
  const int64_t key_head = input.heads.KeyHeadOf(head);
  const int64_t first = input.scoring.FirstSeen(place.position);
  float max = NegativeInfinity();
  float weight = 0.0F;
  std::fill_n(out, size, 0.0F);
  for (int64_t start = first - (first % kKeyBlock); start <= place.position; start += kKeyBlock) {
    const int64_t slot = place.first_slot + start;
    const int64_t begin = std::max<int64_t>(first - start, 0);
    const int64_t end = std::min<int64_t>(kKeyBlock, place.position + 1 - start);
    std::array<float, kKeyBlock> block;
    CombineRows(input.Head(row, head), size, input.CachedKey(key_head, slot), kKeyBlock,
                block.data());
    const SoftmaxMerge merge = SoftmaxMerge::Of(max, Weigh(block, begin, end, input.scoring));
    std::array<float, kMaxHeadSize> sum;
    CombineValues(&block[begin], end - begin, input.CachedValue(key_head, slot + begin),
                  input.heads.PaddedSize(), sum.data());
    max = merge.max;
    weight = merge.Apply(weight, PairwiseSum(block.data(), kKeyBlock));
    for (int64_t d = 0; d < size; ++d) out[d] = merge.Apply(out[d], sum[d]);
  }
  for (int64_t d = 0; d < size; ++d) out[d] = Canonical(out[d] / weight);
}

REPROFARM_AVX2 void Apply(const Elementwise& operation, const float* y, int64_t count, float* out) {
  using enum Elementwise::Kind;
  if (operation.kind == kAdd) ApplyKind<kAdd>(operation, y, count, out);
  if (operation.kind == kScale) ApplyKind<kScale>(operation, y, count, out);
  if (operation.kind == kCap) ApplyKind<kCap>(operation, y, count, out);
  if (operation.kind == kActivate) ApplyKind<kActivate>(operation, y, count, out);
  if (operation.kind == kGate) ApplyKind<kGate>(operation, y, count, out);
}

}  // namespace reprofarm::avx2
