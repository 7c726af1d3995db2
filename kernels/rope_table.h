// The rotations of RoPE, computed on the host for every back end.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/math/elementary.h"

namespace reprofarm {

// The values are part of content hashes.
enum class RopeScaling { kNone = 0, kLinear = 1, kLlama3 = 2, kYarn = 3 };

struct RopeSettings {
  float theta = 10000.0F;  // At least 1, and above it for kYarn.
  RopeScaling scaling = RopeScaling::kNone;
  float factor = 1.0F;  // At least 1.
  // For kLlama3 and kYarn. Pairs that turn fewer than `slow_turns` times over the original context
  // are slowed by the factor, those that turn more than `fast_turns` times are kept, and those
  // between are blended.
  float slow_turns = 0.0F;
  float fast_turns = 0.0F;
  float original_context = 0.0F;
  bool blends_whole_pairs = false;  // For kYarn.
  float amplitude = 1.0F;
  std::vector<float> divisors;  // If there are any, each pair's frequency is divided by its own.
  int64_t still_pairs = 0;      // So many of the last pairs have a frequency of zero.

  bool operator==(const RopeSettings&) const = default;
};

// Returns the rotations as [positions][head_size / 2].
std::vector<Rotation> MakeRopeTable(const RopeSettings& settings, int64_t head_size,
                                    int64_t positions);

// Returns YaRN's amplitude for a scaling factor. `weight` is usually 1.
float YarnAmplitude(float factor, float weight);

// Returns LongRoPE's amplitude for a scaling factor above 1.
float LongRopeAmplitude(float factor, float original_context);

}  // namespace reprofarm
