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

// With a key, the config decides, and the default is no bias.
struct BiasRule {
  bool always = false;
  std::string_view key;
};

struct Family {
  std::string_view type;  // A config's model_type.

  bool has_gpt2_names = false;    // For config keys and tensors, whose weights are also transposed.
  bool learns_positions = false;  // A table of positions takes the place of RoPE.
  bool uses_layer_norm = false;   // In place of RMSNorm.
  bool has_gate = true;           // The feed-forward block multiplies two projections.
  bool norms_heads = false;       // An RMSNorm of each query and key head.
  bool norms_branches = false;    // A norm of what each block adds to the residual stream.
  bool gains_add_one = false;     // A norm's gain is 1 + its weight.
  bool scales_embedding = false;  // By the root of the hidden size.
  bool caps_scores = false;  // Scores and logits have soft caps, and scores a scale of their own.
  WindowRule windows = WindowRule::kNever;
  BiasRule qkv_bias;
  BiasRule attention_out_bias;
  BiasRule feed_forward_bias;
  std::string_view activation_key = "hidden_act";

  // What transformers takes for an absent key. Zero heads or a zero size follow from other keys.
  Activation activation = Activation::kSilu;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  int64_t positions = 0;
  float epsilon = 1e-6F;
  bool tied = false;
};

std::span<const Family> Families();

}  // namespace reprofarm
