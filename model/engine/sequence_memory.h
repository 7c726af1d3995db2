// What a decoder remembers of its sequences between passes: the KV caches and the states of delta
// layers, with the places of a pass's rows in them and the RoPE tables for their positions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "kernels/buffer_divider.h"
#include "kernels/trace.h"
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
  // The cache slots of all sequences in a layer with no window. A decoder can count fewer than
  // 2^31.
  int64_t Slots() const;
};

// Its arrays are pieces of a buffer that it does not own.
class SequenceMemory {
 public:
  SequenceMemory(const DeviceModel& model, const DecoderCapacity& capacity, BufferDivider& divider);

  // Call it once, before the first pass.
  void Start() const;
  // Tells the device where the rows of the next pass belong.
  void Place(std::span<const TokenId> ids);

  // These return a layer's operands as far as they depend on the sequences.
  AttentionInput AttentionOf(int64_t layer, const AttentionConfig& attention, bool is_step) const;
  HeadSteps RotationOf(const AttentionConfig& attention) const;
  Convolution ConvolutionOf(int64_t layer) const;
  DeltaRule DeltaRuleOf(int64_t layer) const;
  const int32_t* positions() const { return positions_; }

 private:
  // How the caches of some layers share their slots out among the sequences.
  struct SlotPlan {
    SlotPlan(const DecoderCapacity& capacity, int64_t window, BufferDivider& divider);

    int32_t ring = KvCache::kNoRing;
    int64_t slots = 0;
    std::vector<int64_t> first_slots;
    TokenPlace* places;
  };

  // If any sequence is long, the table has a second half for those, and `rows` picks the row for
  // each token.
  struct RopeTable {
    Rotation* rotations;
    int32_t* rows = nullptr;
  };

  struct OfLayer {
    KvCache cache;
    float* history = nullptr;
    float* states = nullptr;
  };

  void PlaceInStates(std::span<const TokenId> ids);

  Backend& backend_;
  const ModelConfig& config_;
  DecoderCapacity capacity_;
  int64_t longest_;
  std::map<int32_t, SlotPlan> plans_;  // By window.
  std::vector<RopeTable> ropes_;
  std::vector<OfLayer> layers_;
  float* partials_ = nullptr;
  int32_t* positions_;
  StatePlace* state_places_;
  int32_t* first_rows_;
  int64_t sequences_in_pass_ = 0;
};

}  // namespace reprofarm
