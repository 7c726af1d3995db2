// A decoder's KV cache and activations, laid out in one buffer. All of it is linear in the length
// of the sequences.
#pragma once

#include <cstdint>
#include <vector>

#include "model/engine/device_model.h"

namespace reprofarm {

struct DecoderCapacity {
  int64_t rows = 0;       // Tokens in a pass.
  int64_t sequences = 0;  // The sequences in a pass.
  int64_t positions = 0;  // The length of the longest sequence.
  int64_t slots = 0;      // KV cache slots; a multiple of kSlotMultiple, and below 2^31.
};

// Views into the buffer, which it does not own. Each matrix has rows for the largest pass.
struct Workspace {
  // With a null `buffer`, it only computes `bytes`.
  Workspace(const DeviceModel& model, const DecoderCapacity& capacity, void* buffer);

  int64_t bytes = 0;

  int32_t* tokens;
  int32_t* positions;
  TokenPlace* places;
  int32_t* logit_rows;
  Rotation* rotations;

  std::vector<KvCache> caches;  // One for each layer.
  float* partials;

  Matrix hidden;
  Matrix normalized;
  Matrix branch;  // What a block adds to `hidden`.
  // Attention and feed-forward share memory: `qkv` with `up`, and `attended` with `activated`.
  Matrix qkv;
  Matrix attended;
  Matrix up;
  Matrix activated;
  Matrix logits;
  void* scratch;  // For the multiplier.
};

}  // namespace reprofarm
