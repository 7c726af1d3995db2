#include "model/config/tensors.h"

#include <algorithm>
#include <utility>

#include "model/config/tensor_list.h"

namespace reprofarm {
namespace {

std::vector<TensorSpec> Gpt2LayerTensors(const ModelConfig& config, int64_t layer) {
  const int64_t hidden = config.hidden;
  TensorList list(config.family, Cat(TensorPrefix(config.family), "h.", layer, '.'));
  list.AddNorm(Part::kAttentionNorm, "ln_1", hidden);
  list.AddLinear(Part::kQkv, "attn.c_attn", config.heads.QkvColumns(), hidden, config.qkv_bias);
  list.AddLinear(Part::kAttentionOut, "attn.c_proj", hidden,
                 config.heads.queries * config.heads.size, config.attention_out_bias);
  list.AddNorm(Part::kFeedForwardNorm, "ln_2", hidden);
  list.AddLinear(Part::kUp, "mlp.c_fc", config.feed_forward, hidden, config.feed_forward_bias);
  list.AddLinear(Part::kDown, "mlp.c_proj", hidden, config.feed_forward, config.feed_forward_bias);
  return list.Take();
}

// In q_proj, each head's query is followed by its gate.
void AddGatedQueries(const ModelConfig& config, const Heads& heads, TensorList& list) {
  const int64_t all = 2 * heads.queries * heads.size;
  for (int64_t i = 0; i < 2 * heads.queries; ++i) {
    list.AddRows(i % 2 == 0 ? Part::kQkv : Part::kOutputGate, "self_attn.q_proj",
                 {i * heads.size, heads.size, all}, config.hidden);
  }
}

void AddQkv(const ModelConfig& config, const AttentionConfig& attention, TensorList& list) {
  const Heads& heads = attention.heads;
  const auto add = [&](std::string_view module, int64_t count) {
    list.AddLinear(Part::kQkv, Cat("self_attn.", module), count * heads.size, config.hidden,
                   config.qkv_bias);
  };
  if (config.family.fuses_qkv) return add("qkv_proj", heads.queries + (2 * heads.keys));
  if (config.family.gates_attention) {
    AddGatedQueries(config, heads, list);
  } else {
    add("q_proj", heads.queries);
  }
  if (attention.shared_cache) return;
  add("k_proj", heads.keys);
  add(attention.values_are_keys ? "k_proj" : "v_proj", heads.keys);
}

void AddAttention(const ModelConfig& config, const AttentionConfig& attention, TensorList& list) {
  const Heads& heads = attention.heads;
  AddQkv(config, attention, list);
  if (config.family.head_norm != HeadNorm::kNone) {
    const bool is_for_all = config.family.head_norm == HeadNorm::kAllHeads;
    list.AddNorm(Part::kQueryNorm, "self_attn.q_norm",
                 (is_for_all ? heads.queries : 1) * heads.size);
    if (!attention.shared_cache)
      list.AddNorm(Part::kKeyNorm, "self_attn.k_norm", (is_for_all ? heads.keys : 1) * heads.size);
  }
  if (config.family.has_sinks) list.AddValues(Part::kSinks, "self_attn.sinks", heads.queries);
  list.AddLinear(Part::kAttentionOut, "self_attn.o_proj", config.hidden, heads.queries * heads.size,
                 config.attention_out_bias);
}

void AddDeltaLayer(const ModelConfig& config, TensorList& list) {
  const DeltaHeads& heads = config.delta_heads;
  const int64_t hidden = config.hidden;
  const int64_t taps = config.delta_taps;
  list.AddLinear(Part::kQkv, "linear_attn.in_proj_qkv", heads.Columns(), hidden);
  list.AddLinear(Part::kOutputGate, "linear_attn.in_proj_z", heads.ValueColumns(), hidden);
  list.AddLinear(Part::kDeltaGates, "linear_attn.in_proj_b", heads.values, hidden);
  list.AddLinear(Part::kDeltaGates, "linear_attn.in_proj_a", heads.values, hidden);
  list.AddMatrix(Part::kConvolution, heads.Columns(), taps,
                 {{list.Name("linear_attn.conv1d.weight"), {heads.Columns(), 1, taps}}});
  list.AddValues(Part::kLogRates, "linear_attn.A_log", heads.values);
  list.AddValues(Part::kStepBiases, "linear_attn.dt_bias", heads.values);
  list.AddNorm(Part::kDeltaNorm, "linear_attn.norm", heads.value_size);
  list.AddLinear(Part::kAttentionOut, "linear_attn.out_proj", hidden, heads.ValueColumns());
}

void AddDenseBlock(const ModelConfig& config, int64_t wide, TensorList& list) {
  const int64_t hidden = config.hidden;
  if (config.family.fuses_gate) {
    list.AddRows(Part::kUp, "mlp.gate_up_proj", {0, wide, 2 * wide}, hidden);
    list.AddRows(Part::kUp, "mlp.gate_up_proj", {wide, wide, 2 * wide}, hidden);
  } else {
    list.AddLinear(Part::kUp, "mlp.gate_proj", wide, hidden, config.feed_forward_bias);
    list.AddLinear(Part::kUp, "mlp.up_proj", wide, hidden, config.feed_forward_bias);
  }
  list.AddLinear(Part::kDown, "mlp.down_proj", hidden, wide, config.feed_forward_bias);
}

// One stored matrix projects the embedding for all layers, and each layer takes its own rows.
void AddLayerEmbedding(const ModelConfig& config, int64_t layer, TensorList& list) {
  const int64_t width = config.layer_embedding;
  list.AddMatrix(Part::kLayerProjection, width, config.hidden,
                 {{.name = Cat(TensorPrefix(config.family), "per_layer_model_projection.weight"),
                   .shape = {config.layers * width, config.hidden},
                   .first_row = layer * width}});
  list.AddLinear(Part::kLayerGate, "per_layer_input_gate", width, config.hidden);
  list.AddLinear(Part::kLayerOut, "per_layer_projection", config.hidden, width);
  list.AddNorm(Part::kLayerOutNorm, "post_per_layer_input_norm", config.hidden);
}

// Gemma 4's checkpoints have these for layers that attend to another layer's cache.
bool IsKeyOrValueOfSharingLayer(const ModelConfig& config, std::string_view name) {
  for (int64_t layer = config.layers - 1; layer >= 0; --layer) {
    const std::optional<AttentionConfig>& attention = config.by_layer[layer].attention;
    if (!attention || !attention->shared_cache) break;
    const std::string prefix = Cat(TensorPrefix(config.family), "layers.", layer, ".self_attn.");
    if (name.starts_with(prefix + "k_") || name.starts_with(prefix + "v_")) return true;
  }
  return false;
}

}  // namespace

Form FormOf(Part part) {
  using enum Part;
  switch (part) {
    case kEmbedding:
    case kPositions:
    case kLayerEmbeddings:
      return Form::kTable;
    case kHead:
    case kQkv:
    case kAttentionOut:
    case kUp:
    case kDown:
    case kOutputGate:
    case kDeltaGates:
    case kRouter:
    case kLayerProjection:
    case kLayerGate:
    case kLayerOut:
      return Form::kLinear;
    case kExpertsUp:
    case kExpertsDown:
      return Form::kExperts;
    case kFinalNorm:
    case kAttentionNorm:
    case kQueryNorm:
    case kKeyNorm:
    case kAttentionOutNorm:
    case kFeedForwardNorm:
    case kDownNorm:
    case kDenseOutNorm:
    case kExpertsNorm:
    case kExpertsOutNorm:
    case kLayerProjectionNorm:
    case kLayerOutNorm:
      return Form::kGains;
    case kSinks:
    case kConvolution:
    case kLogRates:
    case kStepBiases:
    case kDeltaNorm:
    case kRouterNorm:
    case kExpertScales:
    case kLayerScale:
      break;
  }
  return Form::kValues;
}

std::string_view TensorPrefix(const Family& family) {
  return family.has_gpt2_names ? "transformer." : "model.";
}

std::vector<TensorSpec> LayerTensors(const ModelConfig& config, int64_t layer) {
  const Family& family = config.family;
  if (family.has_gpt2_names) return Gpt2LayerTensors(config, layer);
  const LayerConfig& own = config.by_layer[layer];
  TensorList list(family, Cat(TensorPrefix(family), "layers.", layer, '.'));
  list.AddNorm(Part::kAttentionNorm, family.norms.attention, config.hidden);
  if (own.attention) {
    AddAttention(config, *own.attention, list);
  } else {
    AddDeltaLayer(config, list);
  }
  list.AddNorm(Part::kAttentionOutNorm, family.norms.attention_out, config.hidden);
  list.AddNorm(Part::kFeedForwardNorm, family.norms.feed_forward, config.hidden);
  if (own.feed_forward > 0) AddDenseBlock(config, own.feed_forward, list);
  if (own.has_experts) AddExperts(config, list);
  list.AddNorm(Part::kDownNorm, family.norms.down, config.hidden);
  if (config.layer_embedding > 0) AddLayerEmbedding(config, layer, list);
  if (family.has_gemma4_layers) list.AddValues(Part::kLayerScale, "layer_scalar", 1);
  return list.Take();
}

std::vector<TensorSpec> OuterTensors(const ModelConfig& config) {
  const bool has_gpt2_names = config.family.has_gpt2_names;
  TensorList list(config.family, std::string(TensorPrefix(config.family)));
  list.AddTable(Part::kEmbedding, has_gpt2_names ? "wte" : "embed_tokens", config.vocabulary,
                config.hidden);
  if (config.family.learns_positions)
    list.AddTable(Part::kPositions, "wpe", config.max_positions, config.hidden);
  if (config.layer_embedding > 0) {
    list.AddTable(Part::kLayerEmbeddings, "embed_tokens_per_layer", config.layer_vocabulary,
                  config.layers * config.layer_embedding);
    list.AddNorm(Part::kLayerProjectionNorm, "per_layer_projection_norm", config.layer_embedding);
  }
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
bool IsUnusedTensor(const ModelConfig& config, std::string_view name) {
  return IsKeyOrValueOfSharingLayer(config, name) || name.ends_with(".rotary_emb.inv_freq") ||
         name.ends_with(".position_ids") || name.ends_with(".attn.bias") ||
         name.ends_with(".attn.masked_bias");
}

int64_t CountParameters(const ModelConfig& config) {
  int64_t count = 0;
  for (const TensorSpec& tensor : ModelTensors(config)) count += tensor.rows * tensor.columns;
  return count;
}

}  // namespace reprofarm
