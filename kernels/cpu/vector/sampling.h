// Sampling and log-probabilities of one row, without a sort.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "kernels/cpu/vector/argmax.h"
#include "kernels/math/sampling.h"

namespace reprofarm::simd {

// Odds are computed this many at a time, in a loop that the compiler can vectorise.
inline constexpr int64_t kOddsAtOnce = 256;

template <typename V>
REPROFARM_SIMD void ComputeOdds(const float* logits, int64_t count, float top, float temperature,
                                float* odds) {
  for (int64_t i = 0; i < count; ++i) odds[i] = Odds(logits[i], top, temperature);
}

// Returns the order key below which top-k, or else top-p, drops the tokens of `range`.
template <typename V, bool kIsTopK>
REPROFARM_SIMD uint64_t FindCut(std::span<const float> row, float top, const Draw& draw,
                                KeyRange range) {
  uint64_t wanted = kIsTopK ? draw.top_k : 0;  // Top-p learns it from the first round's total.
  while (true) {
    std::array<uint64_t, KeyRange::kBins> amounts{};
    std::array<int32_t, KeyRange::kBins> counts{};
    uint64_t total = 0;
    for (int64_t i = 0; i < std::ssize(row); ++i) {
      const uint64_t key = OrderKey(row[i], i);
      if (!range.Holds(key)) continue;
      const uint64_t amount = kIsTopK ? 1 : WeightOfOdds(Odds(row[i], top, draw.temperature));
      amounts[range.BinOf(key)] += amount;
      ++counts[range.BinOf(key)];
      total += amount;
    }
    if (wanted == 0) wanted = WeightToKeep(total, draw.top_p);
    int bin = 0;
    for (; bin + 1 < KeyRange::kBins && amounts[bin] < wanted; ++bin) wanted -= amounts[bin];
    range = range.Bin(bin);
    if (counts[bin] <= 1 || range.HasOneKey()) return range.low();
  }
}

template <typename V>
REPROFARM_SIMD int32_t Sample(std::span<const float> row, const Draw& draw) {
  const int32_t first = Argmax<V>(row);
  if (first == kNonFiniteRow) return kNonFiniteRow;
  const float top = row[first];
  const uint64_t highest = OrderKey(top, first);
  uint64_t cut = 0;
  if (draw.HasTopK(std::ssize(row))) cut = FindCut<V, true>(row, top, draw, {cut, highest});
  if (draw.HasTopP()) cut = FindCut<V, false>(row, top, draw, {cut, highest});

  int32_t best = first;
  float best_score = DrawScore(1.0F, NoiseBits(draw.noise_key, first));
  std::array<float, kOddsAtOnce> odds{};
  for (int64_t start = 0; start < std::ssize(row); start += kOddsAtOnce) {
    const int64_t count = std::min(kOddsAtOnce, std::ssize(row) - start);
    ComputeOdds<V>(&row[start], count, top, draw.temperature, odds.data());
    for (int64_t i = 0; i < count; ++i) {
      const int64_t token = start + i;
      if (OrderKey(row[token], token) < cut) continue;
      const uint64_t bits = NoiseBits(draw.noise_key, token);
      // -ln u exceeds 1 - u, so most tokens lose without their logarithm. This bound is half of
      // 1 - u at most, which leaves room for any rounding.
      const float least_noise = static_cast<float>(static_cast<int32_t>(~bits >> 40)) * 0x1p-25F;
      if (odds[i] < best_score * least_noise) continue;
      const float score = DrawScore(odds[i], bits);
      if (OrderKey(score, token) > OrderKey(best_score, best)) {
        best = static_cast<int32_t>(token);
        best_score = score;
      }
    }
  }
  return best;
}

template <typename V>
REPROFARM_SIMD float LogProbability(std::span<const float> row, int32_t token) {
  const int32_t first = Argmax<V>(row);
  if (first == kNonFiniteRow) return FloatFromBits(kCanonicalNanBits);
  uint64_t total = 0;
  std::array<float, kOddsAtOnce> odds{};
  for (int64_t start = 0; start < std::ssize(row); start += kOddsAtOnce) {
    const int64_t count = std::min(kOddsAtOnce, std::ssize(row) - start);
    ComputeOdds<V>(&row[start], count, row[first], 1.0F, odds.data());
    for (int64_t i = 0; i < count; ++i) total += WeightOfOdds(odds[i]);
  }
  return LogProbabilityOf(row[token], row[first], total);
}

}  // namespace reprofarm::simd
