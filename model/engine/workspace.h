// A decoder's caches and activations, laid out in one buffer. None of it grows faster than the
// length of the sequences.
#pragma once

#include <cstdint>

#include "model/engine/sequence_memory.h"

namespace reprofarm {

// Views into the buffer, which it does not own.
struct Workspace {
  // With a null `buffer`, it only computes `bytes`.
  Workspace(const DeviceModel& model, const DecoderCapacity& capacity, void* buffer);

  BufferDivider divider;
  SequenceMemory sequences;
  int32_t* tokens;
  int32_t* logit_rows;

  // These have a row of the hidden size for each token.
  float* hidden;
  float* normalized;
  float* branch;                  // What a block adds to `hidden`.
  float* dense_branch = nullptr;  // That of a dense block beside experts.
  float* embedded = nullptr;      // The embedding, if later layers need it.

  // The blocks of a layer take turns in these, each with widths of its own.
  float* projected;  // The output of a block's first product.
  float* mixed;      // The input of its last.
  float* side;       // The gates of its outputs, or each expert's output.
  float* small;      // A router's logits, or the gates of delta heads.
  float* choices;
  float* convolved;

  // Equal gains for norms that have no weights.
  float* unit_gains;
  float* delta_gains;

  Matrix logits;
  void* scratch;  // For the multiplier.
  int64_t bytes;
};

}  // namespace reprofarm
