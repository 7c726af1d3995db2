// A decoder's KV cache and activations, laid out in one buffer. All of it is linear in the length
// of the sequences.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "model/engine/device_model.h"

namespace reprofarm {

struct DecoderCapacity {
  int64_t rows = 0;        // The most tokens in a pass.
  int64_t chunk = 0;       // The most of them from one sequence.
  int64_t logit_rows = 0;  // The most whose logits are wanted.
  // The decoder holds consecutive sequences, each with room for so many positions.
  int64_t first_sequence = 0;
  std::vector<int64_t> lengths;

  int64_t Positions() const { return std::ranges::max(lengths); }
  // The cache slots of all sequences. A decoder can count fewer than 2^31.
  int64_t Slots() const;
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
