// Batched decoding, greedy or sampled.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "model/engine/decoder.h"
#include "model/engine/sampling.h"

namespace reprofarm {

struct GenerationRequest {
  std::vector<Tokens> prompts;
  int64_t new_tokens = 1;  // The most tokens to add to a prompt; at least 1.
  Tokens stop_tokens;      // A sequence ends with the first of these that it makes.

  Sampling sampling;
  // For each prompt, which of its independent samples to draw. If it is empty, all draw sample 0.
  std::vector<int64_t> sample_numbers;
  bool wants_logprobs = false;

  // Under a reproducible arithmetic, none of these changes a bit.
  int64_t batch = 0;          // Sequences decoded together; 0 for as many as fit.
  int64_t prefill_chunk = 0;  // The most tokens of one sequence in a pass; 0 for no bound.
  bool use_cache = true;      // Without it, every step computes the whole sequence again.

  Progress progress = NoProgress;
  // These hooks are optional. `on_logits` gets the row from which a sequence's next token will be
  // chosen, and `on_fingerprint` gets the same row once it has been fingerprinted. `on_token` then
  // gets a token that was sampled from it, and may replace that.
  Tracer tracer;
  std::function<void(int64_t sequence, int64_t step, const Matrix& logits)> on_logits;
  std::function<void(int64_t sequence, int64_t step, const Matrix& logits, uint64_t fingerprint)>
      on_fingerprint;
  std::function<void(int64_t sequence, int64_t step, const Matrix& logits, const Draw& draw,
                     int32_t& token)>
      on_token;
};

struct GeneratedSequence {
  Tokens tokens;                       // The new tokens, without the prompt.
  std::vector<uint64_t> fingerprints;  // One for each token, of the logits that it came from.
  // If they are wanted, one for each token, from before the temperature and the filters.
  std::vector<float> logprobs;

  Digest SequenceDigest() const;
};

struct Generation {
  std::vector<GeneratedSequence> sequences;
  // The device's time, without allocation: in total, and up to each batch's first new tokens.
  double microseconds = 0;
  double prefill_microseconds = 0;

  // Hashes the digests of all the sequences.
  Digest CombinedDigest() const;
};

// Throws ErrorKind::kBadInput unless the model can continue `prompt` by `new_tokens` tokens,
// which may be 0.
void CheckPrompt(const ModelConfig& config, const Tokens& prompt, int64_t new_tokens);

// Loads as much of the model as fits beside the request's workspace. Generate does so itself.
void MakeRoom(DeviceModel& model, const GenerationRequest& request);

// Throws ErrorKind::kNonFinite if any logit is an infinity or a NaN.
Generation Generate(DeviceModel& model, const GenerationRequest& request);

}  // namespace reprofarm
