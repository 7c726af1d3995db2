#include "model/engine/sampling.h"

#include <limits>

#include "base/error.h"

namespace reprofarm {

float NarrowSetting(double value) {
  const auto narrow = static_cast<float>(value);
  if (value == 0 || narrow != 0) return narrow;
  return (value < 0 ? -1.0F : 1.0F) * std::numeric_limits<float>::denorm_min();
}

void CheckSampling(const Sampling& sampling) {
  if (!IsFinite(sampling.temperature) || sampling.temperature < 0) {
    throw BadInput("the temperature must be a finite number, and at least 0");
  }
  if (sampling.top_k < 0) throw BadInput("top-k must be at least 0");
  if (IsNan(sampling.top_p) || sampling.top_p <= 0 || sampling.top_p > 1) {
    throw BadInput("top-p must be above 0 and at most 1");
  }
  if (sampling.IsGreedy() && (sampling.top_k != 0 || sampling.top_p != 1 || sampling.seed != 0)) {
    throw BadInput("top-k, top-p and a sampling seed need a temperature above 0");
  }
}

SequenceSampler::SequenceSampler(const Sampling& sampling, int64_t sample)
    : draw_{.noise_key = FirstNoiseKey(sampling.seed, sample),
            .top_k = sampling.top_k,
            .temperature = sampling.temperature,
            .top_p = sampling.top_p} {}

const Draw& SequenceSampler::DrawAfter(std::span<const int32_t> tokens) {
  for (; keyed_ < std::ssize(tokens); ++keyed_) {
    draw_.noise_key = NextNoiseKey(draw_.noise_key, keyed_, tokens[keyed_]);
  }
  return draw_;
}

}  // namespace reprofarm
