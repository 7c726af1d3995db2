// The constants and per-element steps of `ordered` arithmetic that all back ends share.
// docs/numerics.md is the definition. A change to any bit needs a new version beside this one.
#pragma once

#include <cstdint>

#include "kernels/math/elementary.h"
#include "kernels/math/scalar.h"

namespace reprofarm {

inline constexpr int kSegment = 128;      // Consecutive k in one partial sum of a product.
inline constexpr int kNormLanes = 256;    // Interleaved partial sums of a norm.
inline constexpr int kKeyBlock = 64;      // Consecutive positions in one partial softmax.
inline constexpr int kMaxHeadSize = 512;  // The widest attention head.

// Sums `count` values, a power of two, by adding neighbours level after level. Overwrites them.
REPROFARM_HOST_DEVICE float PairwiseSum(float* values, int64_t count) {
  for (int64_t width = count / 2; width >= 1; width /= 2) {
    for (int64_t i = 0; i < width; ++i) values[i] = values[2 * i] + values[(2 * i) + 1];
  }
  return values[0];
}

REPROFARM_HOST_DEVICE float InverseRms(float sum_of_squares, int64_t count, float epsilon) {
  return 1.0F / Sqrt((sum_of_squares / static_cast<float>(count)) + epsilon);
}

REPROFARM_HOST_DEVICE float Normalized(float x, float inverse_rms, float gain) {
  return Canonical((x * inverse_rms) * gain);
}

REPROFARM_HOST_DEVICE void Rotate(Rotation by, float& low, float& high) {
  const float old_low = low;
  low = Canonical(Fma(old_low, by.cos, -(high * by.sin)));
  high = Canonical(Fma(high, by.cos, old_low * by.sin));
}

REPROFARM_HOST_DEVICE float Sigmoid(float x) { return 1.0F / (1.0F + Exp(-x)); }

// Rotates pair i of a head that has this many rotating pairs.
REPROFARM_HOST_DEVICE void RotatePair(const Rotation* rotations, int64_t i, int64_t pairs,
                                      bool pairs_neighbours, float* head) {
  if (pairs_neighbours) return Rotate(rotations[i], head[2 * i], head[(2 * i) + 1]);
  Rotate(rotations[i], head[i], head[pairs + i]);
}

enum class Activation { kSilu, kGelu };

// Both are x times a sigmoid: GELU in its tanh form, by (1 + tanh u) / 2 = 1 / (1 + e^(-2u)).
REPROFARM_HOST_DEVICE float Activate(Activation activation, float x) {
  constexpr float kLinear = 0x1.988454p0F;  // 2 sqrt(2 / pi)
  constexpr float kCubic = 0x1.2444f2p-4F;  // 0.044715 times that.
  float steepness = 1.0F;
  switch (activation) {
    case Activation::kSilu:
      break;
    case Activation::kGelu:
      steepness = Fma(x * x, kCubic, kLinear);
      break;
  }
  return x / (1.0F + Exp(-(x * steepness)));
}

REPROFARM_HOST_DEVICE float SoftCap(float x, float cap) { return Tanh(x / cap) * cap; }

// The gate of gpt-oss. A NaN stays a NaN.
REPROFARM_HOST_DEVICE float ClampedGate(float gate, float value, float limit, float steepness) {
  gate = gate > limit ? limit : gate;
  value = value > limit ? limit : Larger(value, -limit);
  return (gate / (1.0F + Exp(-(gate * steepness)))) * (value + 1.0F);
}

// How one key block joins the running softmax of the blocks before it.
struct SoftmaxMerge {
  float max;
  float running_weight;
  float block_weight;

  REPROFARM_HOST_DEVICE static SoftmaxMerge Of(float running_max, float block_max) {
    const float max = Larger(running_max, block_max);
    return {
        .max = max, .running_weight = Exp(running_max - max), .block_weight = Exp(block_max - max)};
  }

  REPROFARM_HOST_DEVICE float Apply(float running, float block) const {
    return Fma(block, block_weight, running * running_weight);
  }
};

}  // namespace reprofarm
