// A model's weights on a device. Matrices keep the type that they were stored in.
#pragma once

#include <optional>
#include <vector>

#include "agent/model/source.h"
#include "kernels/memory.h"

namespace reprofarm {

// Projections of one input are stacked into one matrix. Each output is summed alone, so that
// changes no bit.
struct Linear {
  DeviceWeights weights;
  std::optional<DeviceMatrix> bias;  // [1, N]
};

struct LayerWeights {
  DeviceMatrix attention_gain;
  Linear qkv;
  Linear attention_out;
  DeviceMatrix feed_forward_gain;
  Linear gate_up;
  Linear down;
};

struct ModelWeights {
  ModelConfig config;
  Linear embedding;
  std::vector<LayerWeights> layers;
  DeviceMatrix final_gain;
  std::optional<Linear> untied_head;

  const Linear& Head() const { return untied_head ? *untied_head : embedding; }
};

ModelWeights LoadWeights(Backend& backend, const ModelSource& source, const Progress& progress);

// Of the weights as they now lie in the device's memory.
Digest DigestWeights(Backend& backend, const ModelWeights& weights);

}  // namespace reprofarm
