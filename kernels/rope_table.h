// The rotations of RoPE, computed on the host for every back end.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/math/elementary.h"

namespace reprofarm {

enum class RopeScaling { kNone, kLinear, kLlama3 };

struct RopeSettings {
  float theta = 10000.0F;  // At least 1.
  RopeScaling scaling = RopeScaling::kNone;
  float factor = 1.0F;  // At least 1.
  // For kLlama3 alone.
  float low_frequency_factor = 0.0F;
  float high_frequency_factor = 0.0F;
  float original_context = 0.0F;
};

// [positions][head_size / 2].
std::vector<Rotation> MakeRopeTable(const RopeSettings& settings, int64_t head_size,
                                    int64_t positions);

}  // namespace reprofarm
