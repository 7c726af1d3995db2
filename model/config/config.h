// The dimensions and settings of a decoder.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/json_reader.h"
#include "kernels/attention.h"
#include "kernels/rope_table.h"
#include "model/config/family.h"

namespace reprofarm {

struct ModelConfig {
  Family family;
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t feed_forward = 0;
  Heads heads;
  int64_t vocabulary = 0;
  int64_t max_positions = 0;
  float norm_epsilon = 0;
  Activation activation = Activation::kSilu;
  RopeSettings rope;             // Unused if the family learns its positions.
  std::vector<Scoring> scoring;  // For each layer.
  float logit_cap = 0;           // The soft cap on logits, or 0 for none.
  bool tied_embeddings = false;
  bool qkv_bias = false;
  bool attention_out_bias = false;
  bool feed_forward_bias = false;

  // The outputs of the feed-forward block's first product, gates included.
  int64_t UpColumns() const { return (family.has_gate ? 2 : 1) * feed_forward; }
};

// Reads a Hugging Face config.json, as transformers 4 or 5 writes it. Throws ErrorKind::kBadInput
// for a model that the decoder would not compute as transformers does.
ModelConfig ParseModelConfig(const JsonValue& json);
ModelConfig ReadModelConfig(const Path& folder);

// Everything in the config that can change a bit, for content hashes.
std::string CanonicalText(const ModelConfig& config);

}  // namespace reprofarm
