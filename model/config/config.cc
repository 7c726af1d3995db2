#include "model/config/config.h"

#include <algorithm>

#include "kernels/experts.h"
#include "model/config/layer_config.h"
#include "model/config/model_json.h"
#include "model/config/rope_config.h"

namespace reprofarm {
namespace {

// The experts of all layers together. It bounds the list of a model's tensors.
constexpr int64_t kMaxAllExperts = int64_t{1} << 16;
// Every count of bytes then fits in 64 bits.
constexpr double kMaxExpertParameters = 1e15;

// A key as most families and as GPT-2 spell it.
struct Key {
  std::string_view usual;
  std::string_view gpt2;
};
constexpr Key kLayersKey = {"num_hidden_layers", "n_layer"};
constexpr Key kHiddenKey = {"hidden_size", "n_embd"};
constexpr Key kHeadsKey = {"num_attention_heads", "n_head"};
constexpr Key kPositionsKey = {"max_position_embeddings", "n_positions"};

void RefuseEncoders(const JsonValue& json) {
  const auto refuse = [&](const char* key, bool is_refused) {
    if (is_refused) throw json.Get(key).Bad("only causal decoders are supported");
  };
  refuse("add_cross_attention", json.BoolOr("add_cross_attention", false));
  refuse("is_causal", !json.BoolOr("is_causal", true));
  // Gemma 4 may say that only an image's tokens see each other.
  if (const std::optional<JsonValue> both_ways = json.Find("use_bidirectional_attention")) {
    refuse("use_bidirectional_attention",
           both_ways->IsString() ? both_ways->String() != "vision" : both_ways->Bool());
  }
}

class ConfigReader {
 public:
  explicit ConfigReader(const JsonValue& file) : settings_(file), family_(settings_.family()) {}

  ModelConfig Read() const {
    RefuseEncoders(settings_.stated());
    ModelConfig config{.family = family_,
                       .layers = settings_.Get(Spell(kLayersKey)).Integer(1, kMaxLayers),
                       .hidden = settings_.Get(Spell(kHiddenKey)).Integer(1, kMaxWidth)};
    config.feed_forward = ReadFeedForward(config.hidden);
    config.heads = ReadHeads(config.hidden);
    config.vocabulary = settings_.Get("vocab_size").Integer(1, kMaxWidth);
    config.max_positions = settings_.CountOr(Spell(kPositionsKey), kMaxPositions, 2048);
    config.norm_epsilon =
        settings_.FloatOr(family_.has_gpt2_names ? "layer_norm_epsilon" : "rms_norm_eps", 0, 1e-6F);
    config.activation = ReadActivation();
    config.tied_embeddings = settings_.TiesEmbeddings();
    config.qkv_bias = HasBias(family_.qkv_bias);
    config.attention_out_bias = HasBias(family_.attention_out_bias);
    config.feed_forward_bias = HasBias(family_.feed_forward_bias);
    if (config.qkv_bias && family_.gates_attention)
      throw settings_.Get("attention_bias").Bad("is not supported for this family");
    ReadScales(config);
    if (family_.has_gemma4_layers) ReadLayerEmbeddings(config);
    if (HasExperts()) config.experts = ReadExperts(config);
    ReadLayers(settings_, config);
    config.max_positions = LongestSequence(config);
    return config;
  }

 private:
  // For GPT-2, transformers lets the usual spelling override its own.
  std::string_view Spell(const Key& key) const {
    return family_.has_gpt2_names && !settings_.Find(key.usual) ? key.gpt2 : key.usual;
  }

  bool HasBias(const BiasRule& rule) const {
    return rule.key.empty() ? rule.always : settings_.Flag(rule.key);
  }

  int64_t ReadFeedForward(int64_t hidden) const {
    if (family_.has_gpt2_names) return settings_.CountOr("n_inner", kMaxWidth, 4 * hidden);
    const bool has_none = family_.experts == ExpertStyle::kQwen35;
    return settings_.Get(has_none ? "moe_intermediate_size" : "intermediate_size")
        .Integer(1, kMaxWidth);
  }

  Activation ReadActivation() const {
    const std::optional<JsonValue> value = settings_.Find(family_.activation_key);
    if (!value) return Activation::kSilu;
    const std::string& name = value->String();
    if (name == "silu" || name == "swish") return Activation::kSilu;
    if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast")
      return Activation::kGelu;
    throw value->Bad('"', name, "\" is not supported; silu, gelu_new and gelu_pytorch_tanh are");
  }

  Heads ReadHeads(int64_t hidden) const {
    const int64_t queries = settings_.Get(Spell(kHeadsKey)).Integer(1, kMaxHeads);
    Heads heads{.queries = queries, .keys = queries, .size = hidden / queries};
    if (!family_.has_gpt2_names) {
      if (const auto keys = settings_.FindUnlessNull("num_key_value_heads"))
        heads.keys = keys->Integer(1, kMaxHeads);
      heads.size = settings_.CountOr("head_dim", kMaxWidth, heads.size);
    }
    CheckHeads(heads, settings_.stated());
    return heads;
  }

  void ReadScales(ModelConfig& config) const {
    if (family_.scales_embedding) config.embedding_scale = Sqrt(static_cast<float>(config.hidden));
    if (settings_.CapsLogits())
      config.logit_cap = settings_.FloatOr("final_logit_softcapping", kLeastSetting, 0);
    if (!family_.has_multipliers) return;
    config.embedding_scale = settings_.FloatOr("embedding_multiplier", kLeastSetting, 1);
    config.branch_scale = settings_.FloatOr("residual_multiplier", kLeastSetting, 1);
    config.logit_scale = 1 / settings_.FloatOr("logits_scaling", kLeastSetting, 1);
  }

  void ReadLayerEmbeddings(ModelConfig& config) const {
    const std::optional<JsonValue> width = settings_.FindUnlessNull("hidden_size_per_layer_input");
    config.layer_embedding = width ? width->Integer(0, kMaxWidth / config.layers) : 0;
    if (config.layer_embedding == 0) return;
    config.layer_vocabulary =
        settings_.Get("vocab_size_per_layer_input").Integer(config.vocabulary, kMaxWidth);
  }

  bool HasExperts() const {
    return family_.experts == ExpertStyle::kGemma4 ? settings_.Flag("enable_moe_block")
                                                   : family_.experts != ExpertStyle::kNone;
  }

  // transformers takes either spelling in every family.
  JsonValue ExpertCount() const {
    for (const char* key : {"num_local_experts", "num_experts"}) {
      if (const std::optional<JsonValue> stated = settings_.stated().Find(key)) return *stated;
    }
    return settings_.Get(settings_.Find("num_local_experts") ? "num_local_experts" : "num_experts");
  }

  ExpertsConfig ReadExperts(const ModelConfig& config) const {
    const ExpertStyle style = family_.experts;
    const int64_t shared = style == ExpertStyle::kQwen35 ? 1 : 0;
    const int64_t routed = ExpertCount().Integer(
        1, std::min<int64_t>(kMaxExperts, kMaxAllExperts / config.layers) - shared);
    const int64_t chosen =
        settings_.Get(style == ExpertStyle::kGemma4 ? "top_k_experts" : "num_experts_per_tok")
            .Integer(1, std::min(routed, kMaxChoices - shared));
    ExpertsConfig experts{.count = routed + shared,
                          .per_token = chosen + shared,
                          .width = config.feed_forward,
                          .has_shared_expert = shared == 1};
    if (style == ExpertStyle::kQwen3 || style == ExpertStyle::kGemma4)
      experts.width = settings_.Get("moe_intermediate_size").Integer(1, kMaxWidth);
    if (style == ExpertStyle::kQwen3) experts.renormalizes = settings_.Flag("norm_topk_prob");
    if (style == ExpertStyle::kGptOss) {
      experts.limit = settings_.FloatOr("swiglu_limit", kLeastSetting, 0);
      experts.steepness = settings_.FloatOr("swiglu_alpha", kLeastSetting, 0);
    }
    if (experts.has_shared_expert) {
      const JsonValue width = settings_.Get("shared_expert_intermediate_size");
      if (width.Integer(1, kMaxWidth) != experts.width)
        throw width.Bad("must be that of the other experts, ", experts.width);
    }
    if (static_cast<double>(config.layers * experts.count) *
            static_cast<double>(experts.width * config.hidden) >
        kMaxExpertParameters)
      throw ExpertCount().Bad("the experts are too large for any memory");
    return experts;
  }

  static int64_t LongestSequence(const ModelConfig& config) {
    int64_t longest = config.ropes.empty() ? config.max_positions : kMaxPositions;
    for (const RopeConfig& rope : config.ropes)
      longest = std::min(longest, ScaledPositions(rope.settings, config.max_positions));
    return longest;
  }

  ModelSettings settings_;
  const Family& family_;
};

}  // namespace

ModelConfig ParseModelConfig(const JsonValue& json) { return ConfigReader(json).Read(); }

ModelConfig ReadModelConfig(const Path& folder) {
  return ParseModelConfig(ReadModelJson(folder / "config.json", kMaxConfigBytes));
}

}  // namespace reprofarm
