// How a request's prompts are cut into batches and passes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/engine/generation.h"

namespace reprofarm {

struct Batch {
  int64_t first;  // The index of the batch's first prompt in the request.
  int64_t count;
  DecoderCapacity capacity;
};

struct BatchPlan {
  std::vector<Batch> batches;
  int64_t workspace_bytes = 0;  // What the largest batch needs.
};

// Generation wants the logits of a prompt's last token, and scoring those of all its tokens.
enum class LogitsOf { kLastToken, kEveryToken };

// Where the request leaves a choice and the arithmetic is reproducible, batches and passes shrink
// to suit the device's memory.
BatchPlan PlanBatches(const DeviceModel& model, const GenerationRequest& request,
                      LogitsOf wanted = LogitsOf::kLastToken);

// The positions that a prompt's sequence takes: the last new token is never fed back.
inline int64_t CachedLength(const GenerationRequest& request, const Tokens& prompt) {
  return std::ssize(prompt) + request.new_tokens - 1;
}

// How many of a sequence's `waiting` tokens go into one pass.
inline int64_t Chunk(const GenerationRequest& request, int64_t waiting) {
  return request.prefill_chunk > 0 && request.prefill_chunk < waiting ? request.prefill_chunk
                                                                      : waiting;
}

struct FedSequence {
  int64_t index;
  std::span<const int32_t> tokens;
  int64_t cached;  // How many of `tokens` have been through the decoder.
};

// Adds the sequence's next chunk to `pass`, as far as that keeps it within `pass_rows` rows.
// Returns how many of the sequence's tokens are cached after the pass.
int64_t AddChunk(const GenerationRequest& request, const FedSequence& sequence, int64_t pass_rows,
                 Pass& pass);

}  // namespace reprofarm
