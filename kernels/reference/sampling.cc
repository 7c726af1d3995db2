#include "kernels/reference/sampling.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/device_operations.h"
#include "kernels/reference/reference.h"

namespace reprofarm::reference {
namespace {

// Returns the tokens that pass both filters, in ascending order.
std::vector<int32_t> KeptTokens(std::span<const float> row, float top, const Draw& draw) {
  std::vector<int32_t> tokens(row.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  if (!draw.HasTopK(std::ssize(row)) && !draw.HasTopP()) return tokens;
  std::ranges::sort(tokens, {}, [&](int32_t token) { return std::pair(-row[token], token); });
  if (draw.HasTopK(std::ssize(row))) tokens.resize(draw.top_k);
  if (draw.HasTopP()) {
    std::vector<uint64_t> sums;
    sums.reserve(tokens.size());
    uint64_t total = 0;
    for (const int32_t token : tokens) {
      total += WeightOfOdds(Odds(row[token], top, draw.temperature));
      sums.push_back(total);
    }
    const auto last = std::ranges::lower_bound(sums, WeightToKeep(total, draw.top_p));
    tokens.resize(last - sums.begin() + 1);
  }
  std::ranges::sort(tokens);
  return tokens;
}

}  // namespace

int32_t Sample(std::span<const float> row, const Draw& draw) {
  const int32_t first = Argmax(row);
  if (first == kNonFiniteRow) return kNonFiniteRow;
  int32_t best = first;
  float best_score = 0;
  for (const int32_t token : KeptTokens(row, row[first], draw)) {
    const float score =
        DrawScore(Odds(row[token], row[first], draw.temperature), NoiseBits(draw.noise_key, token));
    if (score > best_score) {
      best = token;
      best_score = score;
    }
  }
  return best;
}

float LogProbability(std::span<const float> row, int32_t token) {
  const int32_t first = Argmax(row);
  if (first == kNonFiniteRow) return FloatFromBits(kCanonicalNanBits);
  uint64_t total = 0;
  for (const float logit : row) total += WeightOfOdds(Odds(logit, row[first], 1.0F));
  return LogProbabilityOf(row[token], row[first], total);
}

}  // namespace reprofarm::reference
