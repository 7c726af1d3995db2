// The log-probabilities that a model gives to the tokens of whole sequences.
#pragma once

#include <cstdint>
#include <vector>

#include "model/engine/generation.h"

namespace reprofarm {

struct ScoringRequest {
  std::vector<Tokens> sequences;

  // Under a reproducible arithmetic, neither changes a bit. GenerationRequest describes them.
  int64_t batch = 0;
  int64_t prefill_chunk = 0;

  Progress progress = NoProgress;
};

struct Scores {
  // For each sequence, one for each token after its first. Under a reproducible arithmetic they
  // equal the GeneratedSequence::logprobs of the same tokens.
  std::vector<std::vector<float>> logprobs;
  double microseconds = 0;  // The device's time, without allocation.
};

// Loads as much of the model as fits beside the request's workspace. Score does so itself.
void MakeRoom(DeviceModel& model, const ScoringRequest& request);

// Throws ErrorKind::kNonFinite if any logit is an infinity or a NaN.
Scores Score(DeviceModel& model, const ScoringRequest& request);

}  // namespace reprofarm
