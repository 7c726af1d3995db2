#include "model/config/layer_config.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "model/config/rope_config.h"

namespace reprofarm {
namespace {

enum class LayerType { kFull, kSliding, kDelta };

class LayersReader {
 public:
  LayersReader(const ModelSettings& settings, ModelConfig& config)
      : settings_(settings), family_(settings.family()), config_(config) {}

  void Read() {
    ReadOwnSettings();
    const std::vector<LayerType> types = ReadTypes();
    const std::vector<bool> has_experts = ReadExpertLayers();
    for (int64_t layer = 0; layer < config_.layers; ++layer) {
      const bool is_dense = !has_experts[layer] || family_.experts == ExpertStyle::kGemma4;
      LayerConfig& own = config_.by_layer.emplace_back(LayerConfig{
          .feed_forward = is_dense ? config_.feed_forward : 0, .has_experts = has_experts[layer]});
      if (types[layer] != LayerType::kDelta) own.attention = ReadAttention(layer, types[layer]);
    }
    if (family_.has_gemma4_layers) ShareCaches(types);
    if (family_.has_delta_layers) ReadDeltaSettings();
  }

 private:
  // Returns the size of the sliding window, or 0 if the model has none.
  int32_t Window() const {
    if (family_.windows == WindowRule::kNever) return 0;
    if (family_.switches_window && !settings_.Flag("use_sliding_window")) return 0;
    const std::optional<JsonValue> size = settings_.FindUnlessNull("sliding_window");
    return size ? static_cast<int32_t>(size->Integer(1, INT32_MAX)) : 0;
  }

  std::vector<JsonValue> ListByLayer(const JsonValue& list) const {
    std::vector<JsonValue> items = list.Items();
    if (std::ssize(items) != config_.layers)
      throw list.Bad("lists ", Count(std::ssize(items), "layer"), ", but the model has ",
                     config_.layers);
    return items;
  }

  bool Rotates(int64_t layer) const {
    if (!family_.skips_rope) return !family_.learns_positions;
    // Despite the key's name, it has a 1 for each layer that does rotate.
    if (const auto list = settings_.Find("no_rope_layers"))
      return ListByLayer(*list)[layer].Integer(0, 1) == 1;
    return (layer + 1) % settings_.Get("no_rope_layer_interval").Integer(1, INT32_MAX) != 0;
  }

  bool EndsPeriod(int64_t layer) const {
    return (layer + 1) % settings_.CountOr(family_.period_key, INT32_MAX, family_.period) == 0;
  }

  bool SlidesByRule(int64_t layer) const {
    switch (family_.windows) {
      case WindowRule::kNever:
        break;
      case WindowRule::kEveryLayer:
        return true;
      case WindowRule::kUpperLayers:
        return layer >= settings_.Get("max_window_layers").Integer(0, INT32_MAX);
      case WindowRule::kAllButEveryNth:
        return !EndsPeriod(layer);
      case WindowRule::kLayersWithoutRope:
        return !Rotates(layer);
    }
    return false;
  }

  LayerType ParseType(const JsonValue& type) const {
    const std::string& name = type.String();
    if (name == "full_attention") return LayerType::kFull;
    if (name == "linear_attention" && family_.has_delta_layers) return LayerType::kDelta;
    if (name != "sliding_attention") throw type.Bad('"', name, "\" layers are not supported");
    if (Window() == 0) throw type.Bad("is \"", name, "\", but the model has no sliding window");
    return LayerType::kSliding;
  }

  std::vector<LayerType> ReadTypes() const {
    std::vector<LayerType> types;
    if (const std::optional<JsonValue> list = settings_.Find("layer_types")) {
      for (const JsonValue& type : ListByLayer(*list)) types.push_back(ParseType(type));
    }
    for (auto layer = std::ssize(types); layer < config_.layers; ++layer) {
      const bool is_delta = family_.has_delta_layers && !EndsPeriod(layer);
      const LayerType attention = SlidesByRule(layer) ? LayerType::kSliding : LayerType::kFull;
      types.push_back(is_delta ? LayerType::kDelta : attention);
    }
    if (family_.has_gemma4_layers) types.back() = LayerType::kFull;
    return types;
  }

  std::vector<bool> ReadExpertLayers() const {
    std::vector<bool> has_experts(config_.layers, config_.experts.count > 0);
    if (family_.experts != ExpertStyle::kQwen3) return has_experts;
    const int64_t step = settings_.Get("decoder_sparse_step").Integer(1, INT32_MAX);
    for (int64_t layer = 0; layer < config_.layers; ++layer)
      has_experts[layer] = (layer + 1) % step == 0;
    if (const std::optional<JsonValue> dense = settings_.Find("mlp_only_layers")) {
      for (const JsonValue& item : dense->Items()) {
        const int64_t layer = item.Integer(0, INT32_MAX);
        if (layer < config_.layers) has_experts[layer] = false;
      }
    }
    return has_experts;
  }

  void ReadOwnSettings() {
    const std::optional<JsonValue> all = settings_.Find("per_layer_config");
    if (!all) return;
    for (const auto& [name, own] : all->Members()) {
      if (!family_.has_gemma4_layers)
        throw all->Bad("layers with settings of their own are not supported");
      int64_t layer = -1;
      const char* end = std::from_chars(name.data(), name.data() + name.size(), layer).ptr;
      if (*end != '\0' || layer < 0 || layer >= config_.layers)
        throw own.Bad("is no layer of the model");
      Heads& heads = own_heads_[layer] = config_.heads;
      for (const auto& [key, value] : own.Members()) {
        if (key != "head_dim" && key != "num_key_value_heads")
          throw value.Bad("cannot differ by layer");
        (key == "head_dim" ? heads.size : heads.keys) = value.Integer(1, kMaxWidth);
      }
      CheckHeads(heads, own);
    }
  }

  Heads ReadHeads(int64_t layer, LayerType type) const {
    if (const auto own = own_heads_.find(layer); own != own_heads_.end()) return own->second;
    Heads heads = config_.heads;
    if (!family_.has_gemma4_layers || type != LayerType::kFull ||
        settings_.Find("per_layer_config"))
      return heads;
    heads.size = settings_.Get("global_head_dim").Integer(1, kMaxWidth);
    if (settings_.Flag("attention_k_eq_v"))
      heads.keys = settings_.CountOr("num_global_key_value_heads", kMaxHeads, heads.keys);
    CheckHeads(heads, settings_.stated());
    return heads;
  }

  float ReadScale(const Heads& heads, int64_t layer) const {
    if (family_.has_gemma4_layers) return 1;
    if (family_.has_multipliers) return settings_.FloatOr("attention_multiplier", kLeastSetting, 1);
    auto squared = static_cast<float>(heads.size);
    if (family_.has_query_scalar)
      squared = settings_.FloatOr("query_pre_attn_scalar", kLeastSetting, 0);
    if (!family_.has_gpt2_names) return 1.0F / Sqrt(squared);
    const float scale =
        settings_.stated().BoolOr("scale_attn_weights", true) ? 1.0F / Sqrt(squared) : 1.0F;
    return settings_.Flag("scale_attn_by_inverse_layer_idx") ? scale / static_cast<float>(layer + 1)
                                                             : scale;
  }

  AttentionConfig ReadAttention(int64_t layer, LayerType type) {
    const bool slides = type == LayerType::kSliding;
    AttentionConfig attention{.heads = ReadHeads(layer, type)};
    attention.scoring = {.scale = ReadScale(attention.heads, layer),
                         .window = slides ? Window() : 0};
    if (family_.caps_scores && settings_.FindUnlessNull("attn_logit_softcapping"))
      attention.scoring.cap = settings_.FloatOr("attn_logit_softcapping", kLeastSetting, 0);
    attention.values_are_keys =
        family_.has_gemma4_layers && !slides && settings_.Flag("attention_k_eq_v");
    if (!Rotates(layer)) return attention;
    std::vector<RopeConfig>& ropes = config_.ropes;
    RopeConfig rope = ParseRope(settings_, slides, attention.heads.size, config_.max_positions);
    attention.rope = std::ranges::find(ropes, rope) - ropes.begin();
    if (attention.rope == std::ssize(ropes)) ropes.push_back(std::move(rope));
    return attention;
  }

  // Each of the last layers attends to the cache of the latest earlier layer of its type.
  void ShareCaches(const std::vector<LayerType>& types) {
    const std::optional<JsonValue> count = settings_.Find("num_kv_shared_layers");
    if (!count) return;
    const int64_t first = config_.layers - count->Integer(0, config_.layers - 1);
    std::map<LayerType, int64_t> latest;
    for (int64_t layer = 0; layer < first; ++layer) latest[types[layer]] = layer;
    for (int64_t layer = first; layer < config_.layers; ++layer) {
      LayerConfig& own = config_.by_layer[layer];
      const auto source = latest.find(types[layer]);
      if (source == latest.end() || !own.attention ||
          ReadHeads(source->second, types[layer]) != own.attention->heads)
        throw count->Bad("leaves layer ", layer,
                         " no earlier layer of its kind to share a cache with");
      own.attention->shared_cache = source->second;
      if (settings_.Flag("use_double_wide_mlp")) own.feed_forward *= 2;
    }
  }

  void ReadDeltaSettings() {
    const DeltaHeads heads{
        .keys = settings_.CountOr("linear_num_key_heads", kMaxHeads, 16),
        .values = settings_.CountOr("linear_num_value_heads", kMaxHeads, 32),
        .key_size = settings_.CountOr("linear_key_head_dim", kMaxDeltaKeySize, 128),
        .value_size = settings_.CountOr("linear_value_head_dim", kMaxHeadSize, 128)};
    const JsonValue& json = settings_.stated();
    if (heads.values % heads.keys != 0)
      throw json.Bad("linear_num_key_heads must divide linear_num_value_heads");
    if (heads.key_size % kDeltaRun != 0)
      throw json.Bad("linear_key_head_dim must be a multiple of ", kDeltaRun);
    if (config_.activation != Activation::kSilu)
      throw json.Bad("gated delta layers need silu as hidden_act");
    config_.delta_heads = heads;
    const std::optional<JsonValue> taps = settings_.Find("linear_conv_kernel_dim");
    config_.delta_taps = taps ? taps->Integer(2, kMaxTaps) : 4;
  }

  const ModelSettings& settings_;
  const Family& family_;
  ModelConfig& config_;
  std::map<int64_t, Heads> own_heads_;
};

}  // namespace

void CheckHeads(const Heads& heads, const JsonValue& holder) {
  if (heads.queries % heads.keys != 0) {
    throw holder.Bad("num_key_value_heads: ", heads.keys,
                     " does not divide num_attention_heads, which is ", heads.queries);
  }
  if (heads.size == 0 || heads.size % 2 != 0 || heads.size > kMaxHeadSize) {
    throw holder.Bad("the head size (head_dim, or the hidden size over the heads) is ", heads.size,
                     "; it must be even and from 2 to ", kMaxHeadSize);
  }
}

void ReadLayers(const ModelSettings& settings, ModelConfig& config) {
  LayersReader(settings, config).Read();
}

}  // namespace reprofarm
