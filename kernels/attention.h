// What the attention operations work on. Like the views of tensor.h, these own nothing.
#pragma once

#include <cstdint>

#include "kernels/math/ordered.h"
#include "kernels/tensor.h"

namespace reprofarm {

// A row of `qkv` holds the query heads, then the key heads, then the value heads.
struct Heads {
  int64_t queries = 0;
  int64_t keys = 0;  // Divides `queries`. There are as many value heads.
  int64_t size = 0;  // Even, and at most kMaxHeadSize.

  int64_t QkvColumns() const { return (queries + (2 * keys)) * size; }
  REPROFARM_HOST_DEVICE int64_t KeyHeadOf(int64_t query_head) const {
    return query_head / (queries / keys);
  }
  REPROFARM_HOST_DEVICE float ScoreScale() const { return 1.0F / Sqrt(static_cast<float>(size)); }
};

// Where one row of activations belongs.
struct TokenPlace {
  int32_t position;    // In its sequence.
  int32_t first_slot;  // The cache slot of its sequence's position 0; a multiple of kKeyBlock.
};

// One layer's keys and values. Keys lie as [head][slot / kKeyBlock][size][kKeyBlock], so that
// neighbouring lanes read neighbouring keys, and values as [head][slot][size].
struct KvCache {
  float* keys = nullptr;
  float* values = nullptr;
  int64_t slots = 0;  // A multiple of kKeyBlock.
};

// The operands of one layer's attention.
struct AttentionInput {
  Heads heads;
  Matrix qkv;
  const TokenPlace* places = nullptr;  // One for each row of `qkv`.
  KvCache cache;

  REPROFARM_HOST_DEVICE float* Head(int64_t row, int64_t head) const {
    return qkv.Row(row) + (head * heads.size);
  }
  // Element d of this key is at [d * kKeyBlock].
  REPROFARM_HOST_DEVICE float* CachedKey(int64_t head, int64_t slot) const {
    const int64_t in_block = slot % kKeyBlock;
    return cache.keys + (((head * cache.slots) + slot - in_block) * heads.size) + in_block;
  }
  REPROFARM_HOST_DEVICE float* CachedValue(int64_t head, int64_t slot) const {
    return cache.values + (((head * cache.slots) + slot) * heads.size);
  }
};

}  // namespace reprofarm
