// The scalar steps of sampling and of log-probabilities, which docs/sampling.md defines. No bit of
// them may change without a new kSamplingVersion.
#pragma once

#include <cstdint>

#include "kernels/math/elementary.h"
#include "kernels/math/scalar.h"

namespace reprofarm {

inline constexpr int kSamplingVersion = 1;

// The weights of this many tokens add up to at most 2^63.
inline constexpr int64_t kMaxSampledTokens = int64_t{1} << 22;
inline constexpr float kWeightScale = 0x1p41F;

// How one row's token is drawn.
struct Draw {
  REPROFARM_HOST_DEVICE bool HasTopK(int64_t tokens) const { return top_k > 0 && top_k < tokens; }
  REPROFARM_HOST_DEVICE bool HasTopP() const { return top_p < 1; }

  uint64_t noise_key = 0;
  int64_t top_k = 0;      // 0 keeps every token.
  float temperature = 1;  // Finite, and above 0.
  float top_p = 1;        // Above 0. 1 keeps every token.
};

// A sequence's noise key starts from the seed and the sample's number, and takes in each token.
REPROFARM_HOST_DEVICE uint64_t FirstNoiseKey(uint64_t seed, int64_t sample) {
  return Mix(Mix(seed) + static_cast<uint64_t>(sample));
}
REPROFARM_HOST_DEVICE uint64_t NextNoiseKey(uint64_t key, int64_t position, int32_t token) {
  return Mix(key + (static_cast<uint64_t>(position) << 32) + static_cast<uint32_t>(token));
}

// An order key is larger for a larger finite value, and among equal values for a lower token id.
// -0 equals +0. No two tokens of a row have the same one.
REPROFARM_HOST_DEVICE uint64_t OrderKey(float value, int64_t token) {
  const uint32_t magnitude = BitsOf(value) & ~kSignBit;
  const uint32_t rank = BitsOf(value) == magnitude ? kSignBit + magnitude : kSignBit - magnitude;
  return (uint64_t{rank} << 32) | ~static_cast<uint32_t>(token);
}
REPROFARM_HOST_DEVICE int32_t TokenOfKey(uint64_t key) { return static_cast<int32_t>(~key); }

// A token's probability over that of the row's largest logit, `top`.
REPROFARM_HOST_DEVICE float Odds(float logit, float top, float temperature) {
  return Exp((logit - top) / temperature);
}

// Weights are integers, so that their sums need no order.
REPROFARM_HOST_DEVICE uint64_t WeightOfOdds(float odds) {
  return static_cast<uint64_t>(static_cast<int64_t>(odds * kWeightScale));
}

// The weight that top-p must keep, out of `total`. It is from 1 to `total`.
REPROFARM_HOST_DEVICE uint64_t WeightToKeep(uint64_t total, float top_p) {
  constexpr uint64_t kLowHalf = 0xFFFFFFFF;
  const auto whole = static_cast<uint64_t>(static_cast<int64_t>(top_p * 0x1p32F));
  const uint64_t share = whole > 0 ? whole : 1;
  return ((total >> 32) * share) + ((((total & kLowHalf) * share) + kLowHalf) >> 32);
}

// A token's uniform number is u = NoiseBits / 2^64. The bits are odd, so u is neither 0 nor 1.
REPROFARM_HOST_DEVICE uint64_t NoiseBits(uint64_t noise_key, int64_t token) {
  return Mix(noise_key + (static_cast<uint64_t>(token) * 0x9E3779B97F4A7C15)) | 1;
}

// 1 - u. A rare token wins only when this is tiny, so it is taken before any rounding.
REPROFARM_HOST_DEVICE float DistanceToOne(uint64_t bits) {
  return static_cast<float>(0 - bits) * 0x1p-64F;
}

// -ln u, which is exponentially distributed. It lies between 2^-64 and 45.
REPROFARM_HOST_DEVICE float ExponentialNoise(uint64_t bits) {
  constexpr uint32_t kRootOfHalf = 0x3F3504F3;
  // u = f * 2^-halvings, where f is at least the root of 1/2 and less than the root of 2.
  const uint32_t u = BitsOf(static_cast<float>(bits) * 0x1p-64F);
  const uint32_t halvings = (kRootOfHalf + 0x7FFFFF - u) >> 23;
  const float t = halvings == 0 ? DistanceToOne(bits) : 1.0F - FloatFromBits(u + (halvings << 23));
  const float z = t / (2.0F - t);
  const float square = z * z;
  float series = 1.0F / 9.0F;
  series = Fma(series, square, 1.0F / 7.0F);
  series = Fma(series, square, 1.0F / 5.0F);
  series = Fma(series, square, 1.0F / 3.0F);
  series = Fma(series, square, 1.0F);
  return Fma(static_cast<float>(halvings), 0x1.62e43p-1F, (2.0F * z) * series);
}

// The token with the highest score is drawn. This is the Gumbel-max method, without its logarithm.
REPROFARM_HOST_DEVICE float DrawScore(float odds, uint64_t bits) {
  return odds / ExponentialNoise(bits);
}

// `total` is the sum of the row's weights at a temperature of 1.
REPROFARM_HOST_DEVICE float LogProbabilityOf(float logit, float top, uint64_t total) {
  constexpr double kLowestFloat = -0x1.fffffep127;
  const double sum = static_cast<double>(total) / static_cast<double>(kWeightScale);
  const double value =
      (static_cast<double>(logit) - static_cast<double>(top)) - elementary_internal::LogWide(sum);
  // Adding +0 turns -0 into +0.
  return static_cast<float>(value < kLowestFloat ? kLowestFloat : value) + 0.0F;
}

// The fast back ends find where a filter cuts without sorting. They count or weigh the tokens in
// each bin of a range of order keys, and go on with the bin that holds the cut, until it has one
// token. Bin 0 has the highest keys.
class KeyRange {
 public:
  static constexpr int kBins = 2048;

  // Both ends are included.
  REPROFARM_HOST_DEVICE KeyRange(uint64_t low, uint64_t high) : low_(low), high_(high) {
    while (((high - low) >> shift_) >= kBins) ++shift_;
  }

  REPROFARM_HOST_DEVICE uint64_t low() const { return low_; }
  REPROFARM_HOST_DEVICE bool HasOneKey() const { return low_ == high_; }
  REPROFARM_HOST_DEVICE bool Holds(uint64_t key) const { return key >= low_ && key <= high_; }
  REPROFARM_HOST_DEVICE int BinOf(uint64_t key) const {
    return static_cast<int>((high_ - key) >> shift_);
  }
  REPROFARM_HOST_DEVICE KeyRange Bin(int bin) const {
    const uint64_t high = high_ - (static_cast<uint64_t>(bin) << shift_);
    const uint64_t width = (uint64_t{1} << shift_) - 1;
    return {high - low_ > width ? high - width : low_, high};
  }

 private:
  uint64_t low_;
  uint64_t high_;
  int shift_ = 0;
};

}  // namespace reprofarm
