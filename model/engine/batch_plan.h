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

// Where the request leaves a choice and the arithmetic is reproducible, batches and passes shrink
// to suit the device's memory.
BatchPlan PlanBatches(const DeviceModel& model, const GenerationRequest& request);

// The positions that a prompt's sequence takes: the last new token is never fed back.
inline int64_t CachedLength(const GenerationRequest& request, const Tokens& prompt) {
  return std::ssize(prompt) + request.new_tokens - 1;
}

// How many of a sequence's `waiting` tokens go into one pass.
inline int64_t Chunk(const GenerationRequest& request, int64_t waiting) {
  return request.prefill_chunk > 0 && request.prefill_chunk < waiting ? request.prefill_chunk
                                                                      : waiting;
}

}  // namespace reprofarm
