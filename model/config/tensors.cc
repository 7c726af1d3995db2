#include "model/config/tensors.h"

#include <algorithm>
#include <utility>

namespace reprofarm {
namespace {

// Builds the list of tensors for modules that share a name prefix.
class TensorList {
 public:
  TensorList(const ModelConfig& config, std::string prefix)
      : family_(config.family), prefix_(std::move(prefix)) {}

  void AddTable(Part part, std::string_view module, int64_t rows, int64_t columns) {
    specs_.push_back({.storage = {{Cat(prefix_, module, ".weight"), {rows, columns}}},
                      .part = part,
                      .is_matrix = true,
                      .rows = rows,
                      .columns = columns});
  }

  void AddLinear(Part part, std::string_view module, int64_t n, int64_t k, bool has_bias) {
    AddTable(part, module, n, k);
    if (family_.has_gpt2_names)
      specs_.back().storage = {{Cat(prefix_, module, ".weight"), {k, n}, true}};
    if (has_bias) AddBias(part, module, n);
  }

  void AddNorm(Part part, std::string_view module, int64_t size) {
    specs_.push_back(
        {.storage = {{Cat(prefix_, module, ".weight"), {size}}}, .part = part, .columns = size});
    if (family_.uses_layer_norm) AddBias(part, module, size);
  }

  std::vector<TensorSpec> Take() { return std::move(specs_); }

 private:
  void AddBias(Part part, std::string_view module, int64_t size) {
    specs_.push_back({.storage = {{Cat(prefix_, module, ".bias"), {size}}},
                      .part = part,
                      .is_bias = true,
                      .columns = size});
  }

  const Family& family_;
  std::string prefix_;
  std::vector<TensorSpec> specs_;
};

std::vector<TensorSpec> Gpt2LayerTensors(const ModelConfig& config, int64_t layer) {
  const int64_t hidden = config.hidden;
  TensorList list(config, Cat(TensorPrefix(config.family), "h.", layer, '.'));
  list.AddNorm(Part::kAttentionNorm, "ln_1", hidden);
  list.AddLinear(Part::kQkv, "attn.c_attn", config.heads.QkvColumns(), hidden, config.qkv_bias);
  list.AddLinear(Part::kAttentionOut, "attn.c_proj", hidden,
                 config.heads.queries * config.heads.size, config.attention_out_bias);
  list.AddNorm(Part::kFeedForwardNorm, "ln_2", hidden);
  list.AddLinear(Part::kUp, "mlp.c_fc", config.feed_forward, hidden, config.feed_forward_bias);
  list.AddLinear(Part::kDown, "mlp.c_proj", hidden, config.feed_forward, config.feed_forward_bias);
  return list.Take();
}

}  // namespace

std::string_view TensorPrefix(const Family& family) {
  return family.has_gpt2_names ? "transformer." : "model.";
}

std::vector<TensorSpec> LayerTensors(const ModelConfig& config, int64_t layer) {
  const Family& family = config.family;
  if (family.has_gpt2_names) return Gpt2LayerTensors(config, layer);
  const int64_t hidden = config.hidden;
  const int64_t wide = config.feed_forward;
  const int64_t queries = config.heads.queries * config.heads.size;
  const int64_t keys = config.heads.keys * config.heads.size;
  TensorList list(config, Cat(TensorPrefix(family), "layers.", layer, '.'));
  list.AddNorm(Part::kAttentionNorm, "input_layernorm", hidden);
  list.AddLinear(Part::kQkv, "self_attn.q_proj", queries, hidden, config.qkv_bias);
  list.AddLinear(Part::kQkv, "self_attn.k_proj", keys, hidden, config.qkv_bias);
  list.AddLinear(Part::kQkv, "self_attn.v_proj", keys, hidden, config.qkv_bias);
  if (family.norms_heads) {
    list.AddNorm(Part::kQueryNorm, "self_attn.q_norm", config.heads.size);
    list.AddNorm(Part::kKeyNorm, "self_attn.k_norm", config.heads.size);
  }
  list.AddLinear(Part::kAttentionOut, "self_attn.o_proj", hidden, queries,
                 config.attention_out_bias);
  // This name means a different norm in families that normalise their branches.
  list.AddNorm(family.norms_branches ? Part::kAttentionOutNorm : Part::kFeedForwardNorm,
               "post_attention_layernorm", hidden);
  if (family.norms_branches)
    list.AddNorm(Part::kFeedForwardNorm, "pre_feedforward_layernorm", hidden);
  list.AddLinear(Part::kUp, "mlp.gate_proj", wide, hidden, config.feed_forward_bias);
  list.AddLinear(Part::kUp, "mlp.up_proj", wide, hidden, config.feed_forward_bias);
  list.AddLinear(Part::kDown, "mlp.down_proj", hidden, wide, config.feed_forward_bias);
  if (family.norms_branches) list.AddNorm(Part::kDownNorm, "post_feedforward_layernorm", hidden);
  return list.Take();
}

std::vector<TensorSpec> OuterTensors(const ModelConfig& config) {
  const bool has_gpt2_names = config.family.has_gpt2_names;
  TensorList list(config, std::string(TensorPrefix(config.family)));
  list.AddTable(Part::kEmbedding, has_gpt2_names ? "wte" : "embed_tokens", config.vocabulary,
                config.hidden);
  if (config.family.learns_positions)
    list.AddTable(Part::kPositions, "wpe", config.max_positions, config.hidden);
  list.AddNorm(Part::kFinalNorm, has_gpt2_names ? "ln_f" : "norm", config.hidden);
  std::vector<TensorSpec> specs = list.Take();
  if (!config.tied_embeddings) {
    specs.push_back(specs.front());
    specs.back().storage[0].name = kHeadTensor;
    specs.back().part = Part::kHead;
  }
  return specs;
}

std::vector<TensorSpec> ModelTensors(const ModelConfig& config) {
  std::vector<TensorSpec> layers;
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    std::ranges::move(LayerTensors(config, layer), std::back_inserter(layers));
  }
  std::vector<TensorSpec> specs = OuterTensors(config);
  specs.insert(std::ranges::find(specs, Part::kFinalNorm, &TensorSpec::part), layers.begin(),
               layers.end());
  return specs;
}

// GPT-2's mask is "h.0.attn.bias". The dot keeps "h.0.attn.c_attn.bias" apart from it.
bool IsUnusedTensor(std::string_view name) {
  return name.ends_with(".rotary_emb.inv_freq") || name.ends_with(".position_ids") ||
         name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias");
}

int64_t CountParameters(const ModelConfig& config) {
  int64_t count = 0;
  for (const TensorSpec& tensor : ModelTensors(config)) count += tensor.rows * tensor.columns;
  return count;
}

}  // namespace reprofarm
