// Batched greedy decoding.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "agent/model/decoder.h"

namespace reprofarm {

struct GenerationRequest {
  std::vector<Tokens> prompts;
  int64_t new_tokens = 1;  // At least 1.

  // None of these changes a bit.
  int64_t batch = 0;          // Sequences decoded together; 0 for all.
  int64_t prefill_chunk = 0;  // The most tokens of one sequence in a pass; 0 for no bound.
  bool use_cache = true;      // Without it, every step computes the whole sequence again.

  // Both optional. `on_logits` sees the one row that a sequence's next token is taken from.
  TraceHook trace;
  std::function<void(int64_t sequence, int64_t step, const Matrix& logits)> on_logits;
};

struct GeneratedSequence {
  Tokens tokens;  // The new ones.
  Digest digest;  // Of each step's token and the fingerprint of its logits.
};

struct Generation {
  std::vector<GeneratedSequence> sequences;
  double microseconds = 0;  // On the device, without allocation.

  // Of all the sequences' digests.
  Digest CombinedDigest() const;
};

// Throws ErrorKind::kBadInput unless the model can continue `prompt` by `new_tokens` tokens.
void CheckPrompt(const ModelConfig& config, const Tokens& prompt, int64_t new_tokens);

// Throws ErrorKind::kNonFinite if any logit is an infinity or a NaN.
Generation Generate(Backend& backend, const ModelWeights& weights,
                    const GenerationRequest& request);

}  // namespace reprofarm
