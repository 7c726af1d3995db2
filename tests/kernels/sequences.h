// Sequences for attention in host memory, and what a back end makes of them.
#pragma once

#include <string_view>
#include <vector>

#include "tests/kernels/support.h"

namespace reprofarm {

// Sequences of one length, with each position's rows side by side.
struct Sequences {
  Heads heads;
  int64_t length;
  int64_t count;
  std::vector<float> qkv;  // [length][count][QkvColumns]
  Scoring scoring;
  std::vector<float> gains;  // For queries and then for keys, or none.
  bool rotates = true;
  int32_t unrotated = 0;
  bool pairs_neighbours = false;
  std::vector<float> sinks;  // For each query head, or none.
  bool has_ring = false;     // With a window, the cache is as short as each chunk allows.
};

Sequences MakeSequences(Random& random, Heads heads, int64_t length, int64_t count = 1,
                        Values values = Values::kOrdinary);
// With any window, cap, norm, rotation and sinks.
Sequences MakeAnySequences(Random& random, Heads heads, int64_t length);

// Feeds the sequences through a new cache, `chunk` positions at a time. A chunk of 1 is decoding.
std::vector<float> Attend(Backend& backend, const Sequences& sequences, std::string_view arithmetic,
                          int64_t chunk = 1 << 20);

// Textbook causal attention for one head of a lone sequence, without norms or RoPE.
std::vector<double> ExactAttention(const Sequences& sequence, int64_t row, int64_t head);

}  // namespace reprofarm
