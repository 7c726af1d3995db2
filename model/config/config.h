// The dimensions and settings of a decoder.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/json_reader.h"
#include "kernels/attention.h"
#include "kernels/delta.h"
#include "kernels/rope_table.h"
#include "model/config/family.h"

namespace reprofarm {

struct RopeConfig {
  RopeSettings settings;
  // LongRoPE has other settings for a sequence that is longer than their `original_context`.
  std::optional<RopeSettings> long_settings;
  int64_t size = 0;  // The first elements of a head, which rotate.

  bool IsLong(int64_t positions) const {
    return long_settings && static_cast<float>(positions) > settings.original_context;
  }
  bool operator==(const RopeConfig&) const = default;
};

struct AttentionConfig {
  Heads heads;
  Scoring scoring;
  std::optional<int64_t> rope;  // An index into ModelConfig::ropes.
  // If set, the layer has no keys and values, and attends to those of this earlier layer.
  std::optional<int64_t> shared_cache;
  bool values_are_keys = false;  // One projection gives both, before their norms.

  int64_t Columns() const { return shared_cache ? heads.queries * heads.size : heads.QkvColumns(); }
};

struct LayerConfig {
  std::optional<AttentionConfig> attention;  // A layer without it is a gated delta layer.
  int64_t feed_forward = 0;                  // The width of its dense block, or 0 for none.
  bool has_experts = false;

  bool HasBothBlocks() const { return has_experts && feed_forward > 0; }
};

struct ExpertsConfig {
  // Both of these count a shared expert.
  int64_t count = 0;
  int64_t per_token = 0;
  int64_t width = 0;
  bool renormalizes = true;
  bool has_shared_expert = false;
  float limit = 0;  // If it is not 0, the gate is a ClampedGate.
  float steepness = 0;
};

struct ModelConfig {
  Family family;
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t vocabulary = 0;
  int64_t max_positions = 0;
  float norm_epsilon = 0;
  Activation activation = Activation::kSilu;
  bool tied_embeddings = false;
  bool qkv_bias = false;
  bool attention_out_bias = false;
  bool feed_forward_bias = false;

  // These two are as the config states them for all layers. `by_layer` has those of each.
  int64_t feed_forward = 0;
  Heads heads;
  std::vector<LayerConfig> by_layer;
  std::vector<RopeConfig> ropes;
  ExpertsConfig experts;
  DeltaHeads delta_heads;
  int64_t delta_taps = 0;
  // The width of the embedding that each layer has of its own, or 0, and the rows of their table.
  int64_t layer_embedding = 0;
  int64_t layer_vocabulary = 0;

  float embedding_scale = 1;
  float branch_scale = 1;  // Of what each block adds to the residual stream.
  float logit_scale = 1;
  float logit_cap = 0;  // The soft cap on logits, or 0 for none.

  // The outputs of a feed-forward block's first product, gates included.
  int64_t UpColumns(int64_t width) const { return (family.has_gate ? 2 : 1) * width; }
};

// Reads a Hugging Face config.json, as transformers 4 or 5 writes it. Throws ErrorKind::kBadInput
// for a model that the decoder would not compute as transformers does.
ModelConfig ParseModelConfig(const JsonValue& json);
ModelConfig ReadModelConfig(const Path& folder);

// Throws ErrorKind::kBadInput if a sequence that grows from `shortest` to `longest` positions would
// change its RoPE on the way, so that its cache would no longer hold.
void CheckOneRope(const ModelConfig& config, int64_t shortest, int64_t longest);

// Everything in the config that can change a bit, for content hashes.
std::string CanonicalText(const ModelConfig& config);

}  // namespace reprofarm
