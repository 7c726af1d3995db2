// The dimensions and settings of a decoder, and the tensors that they call for.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/json_reader.h"
#include "kernels/attention.h"
#include "kernels/rope_table.h"

namespace reprofarm {

struct ModelConfig {
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t feed_forward = 0;
  Heads heads;
  int64_t vocabulary = 0;
  int64_t max_positions = 0;
  float norm_epsilon = 0;
  RopeSettings rope;
  bool tied_embeddings = false;
  bool attention_bias = false;
  bool feed_forward_bias = false;
};

// Reads a Hugging Face config.json, as transformers 4 or 5 writes it. Throws ErrorKind::kBadInput
// for a model that the decoder would not compute as transformers does.
ModelConfig ParseModelConfig(const JsonValue& json);

// Everything in the config that can change a bit, for content hashes.
std::string CanonicalText(const ModelConfig& config);

struct TensorSpec {
  std::string name;            // As in a Hugging Face checkpoint.
  std::vector<int64_t> shape;  // [N, K] or [N].

  // A vector is one row.
  int64_t Rows() const { return shape.size() == 2 ? shape.front() : 1; }
  int64_t Columns() const { return shape.back(); }
};

inline constexpr const char* kEmbeddingTensor = "model.embed_tokens.weight";
inline constexpr const char* kFinalNormTensor = "model.norm.weight";
inline constexpr const char* kHeadTensor = "lm_head.weight";

// "model.layers.3.mlp.up_proj.weight" for layer 3 and "mlp.up_proj.weight".
std::string LayerTensor(int64_t layer, std::string_view name);

// In the order that seeded models number them.
std::vector<TensorSpec> ModelTensors(const ModelConfig& config);

int64_t CountParameters(const ModelConfig& config);

}  // namespace reprofarm
