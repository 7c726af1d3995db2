#include "model/config/config.h"

#include <algorithm>

#include "model/config/model_json.h"
#include "model/config/rope_config.h"

namespace reprofarm {
namespace {

constexpr int64_t kMaxLayers = 1024;
constexpr int64_t kMaxHeads = 1024;
constexpr int64_t kMaxWidth = int64_t{1} << 22;
constexpr int64_t kMaxPositions = int64_t{1} << 24;  // Each is exact as a float.
constexpr double kMaxSetting = 1e12;

constexpr std::string_view kSlidingLayer = "sliding_attention";

// A key as most families and as GPT-2 spell it.
struct Key {
  std::string_view usual;
  std::string_view gpt2;
};
constexpr Key kLayersKey = {"num_hidden_layers", "n_layer"};
constexpr Key kHiddenKey = {"hidden_size", "n_embd"};
constexpr Key kHeadsKey = {"num_attention_heads", "n_head"};
constexpr Key kPositionsKey = {"max_position_embeddings", "n_positions"};

void RefuseUnsupported(const JsonValue& json) {
  for (const auto& [key, refused] : {std::pair("use_bidirectional_attention", true),
                                     {"add_cross_attention", true},
                                     {"is_causal", false}}) {
    if (json.BoolOr(key, !refused) == refused) {
      throw json.Get(key).Bad("only causal decoders are supported");
    }
  }
  const std::optional<JsonValue> by_layer = json.Find("per_layer_config");
  if (by_layer && !by_layer->Members().empty()) {
    throw by_layer->Bad("layers with settings of their own are not supported");
  }
}

Family FindFamily(const JsonValue& json) {
  const JsonValue type = json.Get("model_type");
  std::vector<std::string_view> types;
  for (const Family& family : Families()) {
    if (family.type == type.String()) return family;
    types.push_back(family.type);
  }
  const bool has_experts =
      json.Find("num_local_experts") || json.Find("num_experts") || json.Find("n_routed_experts");
  throw type.Bad('"', type.String(), "\" ", has_experts ? "and other mixture-of-experts " : "",
                 "models are not supported; these are: ", Join(types, ", "));
}

std::string_view ActivationName(Activation activation) {
  switch (activation) {
    case Activation::kSilu:
      return "silu";
    case Activation::kGelu:
      return "gelu";
  }
  throw Error(ErrorKind::kInternal, "an activation has no name");
}

class ConfigReader {
 public:
  explicit ConfigReader(const JsonValue& json) : json_(json), family_(FindFamily(json)) {}

  ModelConfig Read() const {
    RefuseUnsupported(json_);
    ModelConfig config{.family = family_,
                       .layers = json_.Get(Spell(kLayersKey)).Integer(1, kMaxLayers),
                       .hidden = json_.Get(Spell(kHiddenKey)).Integer(1, kMaxWidth)};
    config.feed_forward = family_.has_gpt2_names
                              ? IntegerOr("n_inner", kMaxWidth, 4 * config.hidden)
                              : json_.Get("intermediate_size").Integer(1, kMaxWidth);
    config.heads = ReadHeads(config.hidden);
    config.vocabulary = json_.Get("vocab_size").Integer(1, kMaxWidth);
    config.max_positions = IntegerOr(Spell(kPositionsKey), kMaxPositions, family_.positions);
    config.norm_epsilon =
        FloatOr(family_.has_gpt2_names ? "layer_norm_epsilon" : "rms_norm_eps", 0, family_.epsilon);
    config.activation = ReadActivation();
    if (!family_.learns_positions) {
      config.rope = ParseRope(json_, config.max_positions);
      config.max_positions =
          std::min(ScaledPositions(config.rope, config.max_positions), kMaxPositions);
    }
    config.scoring = ReadScoring(config);
    config.logit_cap = ReadCap("final_logit_softcapping", 30);
    config.tied_embeddings = json_.BoolOr("tie_word_embeddings", family_.tied);
    config.qkv_bias = HasBias(family_.qkv_bias);
    config.attention_out_bias = HasBias(family_.attention_out_bias);
    config.feed_forward_bias = HasBias(family_.feed_forward_bias);
    return config;
  }

 private:
  // For GPT-2, transformers lets the usual spelling override its own.
  std::string_view Spell(const Key& key) const {
    return family_.has_gpt2_names && !json_.Find(key.usual) ? key.gpt2 : key.usual;
  }

  int64_t IntegerOr(std::string_view key, int64_t high, int64_t fallback) const {
    const std::optional<JsonValue> value = json_.Find(key);
    return value ? value->Integer(1, high) : fallback;
  }

  float FloatOr(std::string_view key, double low, float fallback) const {
    const std::optional<JsonValue> value = json_.Find(key);
    return value ? static_cast<float>(value->Number(low, kMaxSetting)) : fallback;
  }

  bool HasBias(const BiasRule& rule) const {
    return rule.key.empty() ? rule.always : json_.BoolOr(rule.key, false);
  }

  float ReadCap(std::string_view key, float fallback) const {
    return !family_.caps_scores || json_.IsNull(key) ? 0 : FloatOr(key, 1e-6, fallback);
  }

  Activation ReadActivation() const {
    const std::optional<JsonValue> value = json_.Find(family_.activation_key);
    if (!value) return family_.activation;
    const std::string& name = value->String();
    if (name == "silu" || name == "swish") return Activation::kSilu;
    if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast")
      return Activation::kGelu;
    throw value->Bad('"', name, "\" is not supported; silu, gelu_new and gelu_pytorch_tanh are");
  }

  Heads ReadHeads(int64_t hidden) const {
    const int64_t queries = json_.Get(Spell(kHeadsKey)).Integer(1, kMaxHeads);
    Heads heads{.queries = queries, .keys = queries, .size = hidden / queries};
    if (!family_.has_gpt2_names) {
      const bool has_default = family_.key_heads != 0 && !json_.IsNull("num_key_value_heads");
      heads.keys =
          IntegerOr("num_key_value_heads", kMaxHeads, has_default ? family_.key_heads : queries);
      heads.size =
          IntegerOr("head_dim", kMaxWidth, family_.head_size != 0 ? family_.head_size : heads.size);
    }
    if (queries % heads.keys != 0) {
      throw json_.Bad("num_key_value_heads: ", heads.keys,
                      " does not divide num_attention_heads, which is ", queries);
    }
    if (heads.size == 0 || heads.size % 2 != 0 || heads.size > kMaxHeadSize) {
      throw json_.Bad("the head size (head_dim, or the hidden size over the heads) is ", heads.size,
                      "; it must be even and from 2 to ", kMaxHeadSize);
    }
    return heads;
  }

  // Returns the size of the sliding window, or 0 if the model has none.
  int32_t ReadWindow() const {
    constexpr int64_t kDefaultWindow = 4096;
    const bool is_off =
        family_.windows == WindowRule::kNever ||
        (family_.windows == WindowRule::kUpperLayers && !json_.BoolOr("use_sliding_window", false));
    if (is_off || json_.IsNull("sliding_window")) return 0;
    return static_cast<int32_t>(IntegerOr("sliding_window", INT32_MAX, kDefaultWindow));
  }

  bool SlidesByRule(int64_t layer) const {
    constexpr int64_t kDefaultFullLayers = 28;
    if (family_.windows != WindowRule::kUpperLayers) {
      return family_.windows == WindowRule::kEveryLayer || layer % 2 == 0;
    }
    const std::optional<JsonValue> full_layers = json_.Find("max_window_layers");
    return layer >= (full_layers ? full_layers->Integer(0, INT32_MAX) : kDefaultFullLayers);
  }

  static bool SlidesByType(const JsonValue& type, int32_t window) {
    if (type.String() == "full_attention") return false;
    if (type.String() != kSlidingLayer)
      throw type.Bad('"', type.String(), "\" layers are not supported");
    if (window == 0)
      throw type.Bad("is \"", kSlidingLayer, "\", but the model has no sliding window");
    return true;
  }

  float ReadScale(const Heads& heads, int64_t layer) const {
    auto squared = static_cast<float>(heads.size);
    if (family_.caps_scores) squared = FloatOr("query_pre_attn_scalar", 1e-6, 256);
    if (!family_.has_gpt2_names) return 1.0F / Sqrt(squared);
    const float scale = json_.BoolOr("scale_attn_weights", true) ? 1.0F / Sqrt(squared) : 1.0F;
    const bool by_layer = json_.BoolOr("scale_attn_by_inverse_layer_idx", false);
    return by_layer ? scale / static_cast<float>(layer + 1) : scale;
  }

  std::vector<Scoring> ReadScoring(const ModelConfig& config) const {
    const int32_t window = ReadWindow();
    const std::optional<JsonValue> list = json_.Find("layer_types");
    const std::vector<JsonValue> types = list ? list->Items() : std::vector<JsonValue>();
    if (list && std::ssize(types) != config.layers) {
      throw list->Bad("lists ", Count(std::ssize(types), "layer"), ", but the model has ",
                      config.layers);
    }
    std::vector<Scoring> scoring(config.layers);
    for (int64_t layer = 0; layer < config.layers; ++layer) {
      const bool slides = list ? SlidesByType(types[layer], window) : SlidesByRule(layer);
      scoring[layer] = {.scale = ReadScale(config.heads, layer),
                        .cap = ReadCap("attn_logit_softcapping", 50),
                        .window = slides ? window : 0};
    }
    return scoring;
  }

  const JsonValue& json_;
  Family family_;
};

}  // namespace

ModelConfig ParseModelConfig(const JsonValue& json) { return ConfigReader(json).Read(); }

ModelConfig ReadModelConfig(const Path& folder) {
  return ParseModelConfig(ReadModelJson(folder / "config.json", kMaxConfigBytes));
}

// Floats are written as their bits.
std::string CanonicalText(const ModelConfig& config) {
  const auto floats = [](std::initializer_list<float> values) {
    std::vector<uint32_t> bits;
    for (const float value : values) bits.push_back(BitsOf(value));
    return Join(bits, ",");
  };
  const auto flags = [](std::initializer_list<bool> values) {
    std::string text;
    for (const bool value : values) text += value ? 'y' : 'n';
    return text;
  };
  const Family& family = config.family;
  const RopeSettings& rope = config.rope;
  std::string text = Cat(
      "blocks=",
      flags({family.learns_positions, family.norms_heads, family.norms_branches,
             family.gains_add_one, family.scales_embedding}),
      "\nbiases=", flags({config.qkv_bias, config.attention_out_bias, config.feed_forward_bias}),
      "\nhidden=", config.hidden, "\nfeed_forward=", config.feed_forward,
      "\nheads=", config.heads.queries, ',', config.heads.keys, ',', config.heads.size,
      "\nvocabulary=", config.vocabulary, "\ntied=", flags({config.tied_embeddings}),
      "\nepsilon=", floats({config.norm_epsilon}),
      "\nactivation=", ActivationName(config.activation),
      "\nlogit_cap=", floats({config.logit_cap}), "\nrope=", static_cast<int>(rope.scaling), ',',
      flags({rope.blends_whole_pairs}), ',',
      floats({rope.theta, rope.factor, rope.slow_turns, rope.fast_turns, rope.original_context,
              rope.amplitude}),
      '\n');
  if (family.learns_positions) text += Cat("positions=", config.max_positions, '\n');
  // The first flag of "blocks" also implies LayerNorm and no gate, unless this line says otherwise.
  if (family.uses_layer_norm != family.learns_positions ||
      family.has_gate == family.learns_positions) {
    text += Cat("norm_and_gate=", flags({family.uses_layer_norm, family.has_gate}), '\n');
  }
  for (const Scoring& scoring : config.scoring) {
    text += Cat("layer=", floats({scoring.scale, scoring.cap}), ',', scoring.window, '\n');
  }
  return text;
}

}  // namespace reprofarm
