// How the model families differ, as data. One decoder and one config reader serve them all.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/math/ordered.h"

namespace reprofarm {

// Which layers attend within a sliding window, where a config does not list them.
enum class WindowRule {
  kNever,
  kEveryLayer,
  kEvenLayers,
  kUpperLayers,  // From max_window_layers on, and only with use_sliding_window.
};

// Whether a projection has a bias. If `key` is set, that config key decides, and defaults to no.
struct BiasRule {
  bool always = false;
  std::string_view key;
};

struct Family {
  std::string_view type;  // A config's model_type.

  bool has_gpt2_names = false;    // It uses GPT-2's config keys and transposed tensors.
  bool learns_positions = false;  // A table of positions takes the place of RoPE.
  bool uses_layer_norm = false;   // LayerNorm takes the place of RMSNorm.
  bool has_gate = true;           // The feed-forward block multiplies two projections.
  bool norms_heads = false;       // Each query and key head goes through an RMSNorm.
  bool norms_branches = false;    // A block's output is normalised before the residual sum.
  bool gains_add_one = false;     // A norm's gain is 1 + its weight.
  bool scales_embedding = false;  // Embeddings are multiplied by sqrt(hidden size).
  bool caps_scores = false;  // Scores and logits have soft caps, and scores a scale of their own.
  WindowRule windows = WindowRule::kNever;
  BiasRule qkv_bias;
  BiasRule attention_out_bias;
  BiasRule feed_forward_bias;
  std::string_view activation_key = "hidden_act";

  // The defaults that transformers uses for absent keys. A `key_heads` or `head_size` of 0 is
  // derived from other keys.
  Activation activation = Activation::kSilu;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  int64_t positions = 0;
  float epsilon = 1e-6F;
  bool tied = false;
};

std::span<const Family> Families();

}  // namespace reprofarm
