#include "model/config/family.h"

#include <array>

namespace reprofarm {

std::span<const Family> Families() {
  constexpr BiasRule kAlways = {.always = true};
  constexpr BiasRule kAttentionKey = {.key = "attention_bias"};
  static constexpr auto kFamilies = std::to_array<Family>({
      {.type = "llama",
       .qkv_bias = kAttentionKey,
       .attention_out_bias = kAttentionKey,
       .feed_forward_bias = {.key = "mlp_bias"},
       .positions = 2048},
      {.type = "mistral", .windows = WindowRule::kEveryLayer, .key_heads = 8, .positions = 131072},
      // This is transformers' name for a Mistral model that lists its layers' types.
      {.type = "ministral",
       .windows = WindowRule::kEveryLayer,
       .key_heads = 8,
       .positions = 131072},
      {.type = "qwen2",
       .windows = WindowRule::kUpperLayers,
       .qkv_bias = kAlways,
       .key_heads = 32,
       .positions = 32768},
      {.type = "qwen3",
       .norms_heads = true,
       .windows = WindowRule::kUpperLayers,
       .qkv_bias = kAttentionKey,
       .attention_out_bias = kAttentionKey,
       .key_heads = 32,
       .head_size = 128,
       .positions = 32768},
      {.type = "gemma2",
       .norms_branches = true,
       .gains_add_one = true,
       .scales_embedding = true,
       .caps_scores = true,
       .windows = WindowRule::kEvenLayers,
       .qkv_bias = kAttentionKey,
       .attention_out_bias = kAttentionKey,
       .activation_key = "hidden_activation",
       .activation = Activation::kGelu,
       .key_heads = 4,
       .head_size = 256,
       .positions = 8192,
       .tied = true},
      {.type = "gpt2",
       .has_gpt2_names = true,
       .learns_positions = true,
       .uses_layer_norm = true,
       .has_gate = false,
       .qkv_bias = kAlways,
       .attention_out_bias = kAlways,
       .feed_forward_bias = kAlways,
       .activation_key = "activation_function",
       .activation = Activation::kGelu,
       .positions = 1024,
       .epsilon = 1e-5F,
       .tied = true},
  });
  return kFamilies;
}

}  // namespace reprofarm
