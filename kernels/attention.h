// The operands of the attention operations. Like the views of tensor.h, these own nothing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/math/block.h"
#include "kernels/tensor.h"

namespace reprofarm {

// A sequence takes a multiple of this many cache slots: whole key blocks of every arithmetic.
inline constexpr int kSlotMultiple = kBlockKeys;
static_assert(kSlotMultiple % kKeyBlock == 0);

// A row of `qkv` holds the query heads, then the key heads, then the value heads.
struct Heads {
  int64_t queries = 0;
  int64_t keys = 0;  // Divides `queries`. There are as many value heads.
  int64_t size = 0;  // Even, and at most kMaxHeadSize.

  bool operator==(const Heads&) const = default;

  int64_t QkvColumns() const { return (queries + (2 * keys)) * size; }
  REPROFARM_HOST_DEVICE int64_t KeyHeadOf(int64_t query_head) const {
    return query_head / (queries / keys);
  }
  // The floats in a cached head, padded so that its rows can be read 16 bytes at a time.
  REPROFARM_HOST_DEVICE int64_t PaddedSize() const { return RoundUp(size, 4); }
  // The floats of AttentionInput::partials for each query head and key block.
  REPROFARM_HOST_DEVICE int64_t PartialSize() const { return PaddedSize() + 4; }
};

// Which keys a query sees, and how it scores them.
struct Scoring {
  float scale = 1;
  float cap = 0;       // The soft cap on scores, or 0 for none.
  int32_t window = 0;  // How many positions a query sees, including its own; 0 means all.

  REPROFARM_HOST_DEVICE int32_t FirstSeen(int32_t position) const {
    return window == 0 || position < window ? 0 : position + 1 - window;
  }
  REPROFARM_HOST_DEVICE float Score(float dot) const {
    return cap == 0 ? dot * scale : SoftCap(dot * scale, cap);
  }

  // In `block` arithmetic, a score is CapInBase2((exact dot * key's scale) * QueryFactor).
  REPROFARM_HOST_DEVICE float QueryFactor(float query_scale) const {
    return query_scale * (cap == 0 ? scale * kLog2E : scale);
  }
  REPROFARM_HOST_DEVICE float CapInBase2(float score) const {
    return cap == 0 ? score : SoftCap(score, cap) * kLog2E;
  }
};

// What happens to the query and key heads before attention, in this order. Each is optional.
struct HeadSteps {
  // The gains, each [size], of an RMSNorm of each head. Set both or neither.
  const float* query_gain = nullptr;
  const float* key_gain = nullptr;
  float epsilon = 0;
  const Rotation* rotations = nullptr;  // RoPE: [position][Pairs()].
  // If set, the table has two rows for each position, and row r of the pass takes table_rows[r].
  const int32_t* table_rows = nullptr;
  int32_t unrotated = 0;          // So many of a head's last elements do not rotate. Even.
  bool pairs_neighbours = false;  // Pair i is elements 2i and 2i + 1, not i and Pairs() + i.

  REPROFARM_HOST_DEVICE int64_t Pairs(int64_t size) const { return (size - unrotated) / 2; }

  REPROFARM_HOST_DEVICE const Rotation* RotationsOf(int64_t row, int32_t position,
                                                    int64_t size) const {
    return rotations + ((table_rows == nullptr ? position : table_rows[row]) * Pairs(size));
  }
};

// Locates one row of activations in its sequence and in the cache.
struct TokenPlace {
  int32_t position;    // In its sequence.
  int32_t first_slot;  // The cache slot of its sequence's position 0; a multiple of kSlotMultiple.
};

// One layer's keys and values. Each tensor has a row for each key head and slot. An arithmetic
// chooses their types and layouts.
struct KvCache {
  Tensor keys;
  Tensor values;
  int64_t slots = 0;  // A multiple of kSlotMultiple.
  // A sequence's slots are used again after this many positions, a multiple of kSlotMultiple.
  int32_t ring = kNoRing;

  static constexpr int32_t kNoRing = INT32_MAX / kSlotMultiple * kSlotMultiple;

  // The shortest ring in which a pass with `chunk` rows of a sequence finds every key block that it
  // sees in slots of its own.
  static int64_t RingFor(int64_t window, int64_t chunk) {
    return RoundUp(window + chunk - 1, kSlotMultiple) + kSlotMultiple;
  }

  REPROFARM_HOST_DEVICE int32_t SlotOf(int32_t first_slot, int32_t position) const {
    return first_slot + (position % ring);
  }
  REPROFARM_HOST_DEVICE int32_t SlotOf(TokenPlace place) const {
    return SlotOf(place.first_slot, place.position);
  }
  REPROFARM_HOST_DEVICE int64_t RowOf(int64_t head, int64_t slot) const {
    return (head * slots) + slot;
  }

  int64_t StoredBytes() const { return ValuesOffset() + values.StoredBytes(); }
  // Puts both tensors in StoredBytes() of memory.
  KvCache PlacedAt(std::byte* memory) const {
    if (memory == nullptr) return *this;
    return {keys.PlacedAt(memory), values.PlacedAt(memory + ValuesOffset()), slots, ring};
  }

 private:
  int64_t ValuesOffset() const { return RoundUp(keys.StoredBytes(), 256); }
};

// The operands of one layer's attention.
struct AttentionInput {
  Heads heads;
  Matrix qkv;  // It has only the query heads in a layer that reads another layer's cache.
  const TokenPlace* places = nullptr;  // One for each row of `qkv`.
  KvCache cache;
  Scoring scoring;
  const float* sinks = nullptr;  // If set, a score for each query head that has no key or value.
  int64_t positions = 0;         // Greater than every row's position.
  // Optional scratch memory, [cache.slots / kKeyBlock][queries][PartialSize()], with which a back
  // end may process a query's key blocks in parallel. Set it only if no two rows share a sequence.
  float* partials = nullptr;
  void* rounded = nullptr;  // For `block` attention alone; see Product::x_is_rounded.

  REPROFARM_HOST_DEVICE bool HasKeys() const { return qkv.columns > heads.queries * heads.size; }

  // The most blocks of `keys` positions that one query sees.
  int64_t MostBlocksSeen(int64_t keys) const {
    const int64_t all = CeilDiv(positions, keys);
    return scoring.window == 0 ? all : std::min(all, CeilDiv(scoring.window, keys) + 1);
  }

  // These give a query's softmax before its first key block: of `ordered`, and of `block`.
  REPROFARM_HOST_DEVICE float FirstMax(int64_t head) const {
    return sinks == nullptr ? NegativeInfinity() : sinks[head];
  }
  REPROFARM_HOST_DEVICE float FirstWeight() const { return sinks == nullptr ? 0.0F : 1.0F; }
  REPROFARM_HOST_DEVICE BlockSoftmax FirstSoftmax(int64_t head) const {
    return sinks == nullptr ? BlockSoftmax() : BlockSoftmax::OfSink(sinks[head]);
  }

  REPROFARM_HOST_DEVICE float* Head(int64_t row, int64_t head) const {
    return qkv.Row(row) + (head * heads.size);
  }
  // These two are for an FP32 cache. Element d of this key is at [d * kKeyBlock].
  REPROFARM_HOST_DEVICE float* CachedKey(int64_t head, int64_t slot) const {
    const int64_t in_block = slot % kKeyBlock;
    return static_cast<float*>(cache.keys.data) +
           (((head * cache.slots) + slot - in_block) * heads.size) + in_block;
  }
  REPROFARM_HOST_DEVICE float* CachedValue(int64_t head, int64_t slot) const {
    return static_cast<float*>(cache.values.data) +
           (((head * cache.slots) + slot) * heads.PaddedSize());
  }
};

}  // namespace reprofarm
