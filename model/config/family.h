// How the model families differ, as data. One decoder and one config reader serve them all.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace reprofarm {

// Which layers attend within a sliding window, where a config does not list them.
enum class WindowRule {
  kNever,
  kEveryLayer,
  kUpperLayers,     // From max_window_layers on.
  kAllButEveryNth,  // N is the family's `period`.
  kLayersWithoutRope,
};

// Which elements of the queries and of the keys go through one RMSNorm.
enum class HeadNorm { kNone, kEachHead, kAllHeads };

// Whether a projection has a bias. If `key` is set, that config key decides.
struct BiasRule {
  bool always = false;
  std::string_view key;
};

// The modules that hold a layer's norms. One with no name does not exist.
struct NormNames {
  std::string_view attention = "input_layernorm";
  std::string_view attention_out;
  std::string_view feed_forward = "post_attention_layernorm";
  std::string_view down;
};

// How a family's experts are laid out and chosen. expert_tensors.cc has their names.
enum class ExpertStyle {
  kNone,
  kQwen3,   // In the layers that the config picks. It also says whether to renormalise.
  kQwen35,  // With a shared expert.
  kMixtral,
  kGptOss,  // With biases and a clamped gate.
  kGemma4,  // Beside the dense block, if the config enables them.
};

struct Family {
  std::string_view type;  // A config's model_type.
  // The values that transformers takes for absent keys, where they are not Llama's, as JSON.
  std::string_view defaults = "{}";
  // A content hash names the type, unless the flags that it always has describe the family in full.
  bool is_named_in_hash = true;

  bool has_gpt2_names = false;    // It uses GPT-2's config keys and transposed tensors.
  bool learns_positions = false;  // A table of positions takes the place of RoPE.
  bool uses_layer_norm = false;   // LayerNorm takes the place of RMSNorm.
  bool has_gate = true;           // The feed-forward block multiplies two projections.
  NormNames norms;
  HeadNorm head_norm = HeadNorm::kNone;
  bool gains_add_one = false;     // A norm's gain is 1 + its weight.
  bool scales_embedding = false;  // Embeddings are multiplied by sqrt(hidden size).
  bool caps_scores = false;
  bool caps_logits = false;
  bool has_query_scalar = false;  // query_pre_attn_scalar takes the head size's place in scores.
  bool has_multipliers = false;   // For embeddings, scores, branches and logits, as in Granite.
  // Layers have settings, a scale and embeddings of their own, and may share a cache. Values are
  // normalised, and scores are not scaled.
  bool has_gemma4_layers = false;
  bool has_sinks = false;
  bool gates_attention = false;   // q_proj also gives a gate for each output of attention.
  bool has_delta_layers = false;  // They take the place that kAllButEveryNth gives to windows.
  bool fuses_qkv = false;         // Q, K and V are one stored tensor.
  bool fuses_gate = false;        // So are the gate and the values that it scales.

  WindowRule windows = WindowRule::kNever;
  bool switches_window = false;  // There is a window only with use_sliding_window.
  int64_t period = 0;
  std::string_view period_key;  // A key that overrides `period`.

  bool rotates_part = false;        // It follows partial_rotary_factor.
  bool rotates_neighbours = false;  // See HeadSteps::pairs_neighbours.
  bool skips_rope = false;          // It follows no_rope_layers.
  // If this is set, layers with a window have RoPE settings of their own, and this is the key of
  // their theta in transformers 4.
  std::string_view local_theta_key;

  BiasRule qkv_bias;
  BiasRule attention_out_bias;
  BiasRule feed_forward_bias;
  std::string_view activation_key = "hidden_act";
  ExpertStyle experts = ExpertStyle::kNone;
};

std::span<const Family> Families();

// A multimodal model, whose text decoder is described by its text_config.
struct Wrapper {
  std::string_view type;
  std::string_view text_type;  // Unless text_config names another.
  bool ties_embeddings;        // Unless its config says.
  bool ignores_logit_cap = false;
};

std::span<const Wrapper> Wrappers();

}  // namespace reprofarm
