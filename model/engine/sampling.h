// How a sequence's next token is chosen. docs/sampling.md defines it.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/math/sampling.h"

namespace reprofarm {

struct Sampling {
  bool IsGreedy() const { return temperature == 0; }

  float temperature = 0;  // 0 takes the largest logit, and then the rest must keep their defaults.
  int64_t top_k = 0;      // 0 keeps every token.
  float top_p = 1;        // 1 keeps every token.
  uint64_t seed = 0;
};

// Rounds a temperature or a top-p as a user gave it. A tiny one does not become 0, which would mean
// something else.
float NarrowSetting(double value);

// Throws ErrorKind::kBadInput for a setting that is out of range, or that would be ignored.
void CheckSampling(const Sampling& sampling);

// Gives the draws of one sequence. Their noise depends on the seed, the sample's number and the
// sequence's own tokens, and on nothing else.
class SequenceSampler {
 public:
  SequenceSampler(const Sampling& sampling, int64_t sample);

  // Returns the draw of the token that follows `tokens`, which begin with those of the last call.
  const Draw& DrawAfter(std::span<const int32_t> tokens);

 private:
  Draw draw_;
  int64_t keyed_ = 0;  // How many tokens the noise key has taken in.
};

}  // namespace reprofarm
