#include "agent/model/config.h"

namespace reprofarm {
namespace {

constexpr int64_t kMaxLayers = 1024;
constexpr int64_t kMaxHeads = 1024;
constexpr int64_t kMaxWidth = int64_t{1} << 22;
constexpr int64_t kMaxPositions = int64_t{1} << 24;  // Each is exact as a float.
constexpr double kMaxSetting = 1e12;

int64_t IntegerOr(const JsonValue& json, std::string_view key, int64_t high, int64_t fallback) {
  const std::optional<JsonValue> value = json.Find(key);
  return value ? value->Integer(1, high) : fallback;
}

float Float(const JsonValue& value, double low) {
  return static_cast<float>(value.Number(low, kMaxSetting));
}

void RefuseUnsupported(const JsonValue& json) {
  const JsonValue type = json.Get("model_type");
  if (type.String() != "llama") {
    throw type.Bad('"', type.String(), R"(" models are not supported; only "llama" ones are)");
  }
  for (const char* key : {"quantization_config", "quantization"}) {
    if (const std::optional<JsonValue> quantization = json.Find(key)) {
      const std::optional<JsonValue> method = quantization->Find("quant_method");
      throw quantization->Bad(method ? method->String() + " " : "",
                              "quantised models are not supported; use BF16, FP16 or FP32 weights");
    }
  }
  const std::optional<JsonValue> activation = json.Find("hidden_act");
  if (activation && activation->String() != "silu" && activation->String() != "swish") {
    throw activation->Bad('"', activation->String(), R"(" is not supported; only "silu" is)");
  }
  if (const std::optional<JsonValue> file = json.Find("transformers_weights")) {
    throw file->Bad("a weights file of another name is not supported");
  }
}

Heads ParseHeads(const JsonValue& json, int64_t hidden) {
  Heads heads{.queries = json.Get("num_attention_heads").Integer(1, kMaxHeads)};
  heads.keys = IntegerOr(json, "num_key_value_heads", kMaxHeads, heads.queries);
  heads.size = IntegerOr(json, "head_dim", kMaxWidth, hidden / heads.queries);
  if (heads.queries % heads.keys != 0) {
    throw json.Get("num_key_value_heads")
        .Bad(heads.keys, " does not divide num_attention_heads, which is ", heads.queries);
  }
  if (heads.size == 0 || heads.size % 2 != 0 || heads.size > kMaxHeadSize) {
    throw json.Bad("the head size (head_dim, or hidden_size / num_attention_heads) is ", heads.size,
                   "; it must be even and from 2 to ", kMaxHeadSize);
  }
  return heads;
}

void ParseRopeScaling(const JsonValue& json, RopeSettings& rope) {
  std::optional<JsonValue> type = json.Find("rope_type");
  if (!type) type = json.Find("type");
  if (!type || type->String() == "default") return;
  if (type->String() != "linear" && type->String() != "llama3") {
    throw type->Bad("RoPE scaling \"", type->String(),
                    "\" is not supported; default, linear and llama3 are");
  }
  rope.scaling = type->String() == "linear" ? RopeScaling::kLinear : RopeScaling::kLlama3;
  rope.factor = Float(json.Get("factor"), 1);
  if (rope.scaling == RopeScaling::kLinear) return;
  rope.low_frequency_factor = Float(json.Get("low_freq_factor"), 1e-6);
  rope.high_frequency_factor = Float(json.Get("high_freq_factor"), 1e-6);
  rope.original_context = Float(json.Get("original_max_position_embeddings"), 1);
  if (rope.high_frequency_factor <= rope.low_frequency_factor) {
    throw json.Bad("high_freq_factor must be greater than low_freq_factor");
  }
}

// transformers 4 writes rope_theta and rope_scaling; 5 writes both inside rope_parameters.
RopeSettings ParseRope(const JsonValue& json) {
  std::optional<JsonValue> inner = json.Find("rope_scaling");
  if (!inner || inner->Members().empty()) inner = json.Find("rope_parameters");
  RopeSettings rope;
  for (const std::optional<JsonValue>& holder : {std::optional(json), inner}) {
    if (!holder) continue;
    if (const auto theta = holder->Find("rope_theta")) rope.theta = Float(*theta, 1);
    const std::optional<JsonValue> share = holder->Find("partial_rotary_factor");
    if (share && share->Number(0, 1) != 1) throw share->Bad("partial rotation is not supported");
  }
  if (!inner) return rope;
  for (const auto& [key, value] : inner->Members()) {
    if (value.IsObject()) throw value.Bad("RoPE settings by layer type are not supported");
  }
  ParseRopeScaling(*inner, rope);
  return rope;
}

}  // namespace

ModelConfig ParseModelConfig(const JsonValue& json) {
  RefuseUnsupported(json);
  const int64_t hidden = json.Get("hidden_size").Integer(1, kMaxWidth);
  const std::optional<JsonValue> epsilon = json.Find("rms_norm_eps");
  return {.layers = json.Get("num_hidden_layers").Integer(1, kMaxLayers),
          .hidden = hidden,
          .feed_forward = json.Get("intermediate_size").Integer(1, kMaxWidth),
          .heads = ParseHeads(json, hidden),
          .vocabulary = json.Get("vocab_size").Integer(1, kMaxWidth),
          .max_positions = IntegerOr(json, "max_position_embeddings", kMaxPositions, 2048),
          .norm_epsilon = epsilon ? Float(*epsilon, 0) : 1e-6F,
          .rope = ParseRope(json),
          .tied_embeddings = json.BoolOr("tie_word_embeddings", false),
          .attention_bias = json.BoolOr("attention_bias", false),
          .feed_forward_bias = json.BoolOr("mlp_bias", false)};
}

// Floats are written as their bits. Which tensors exist is left to the weights' own hashes.
std::string CanonicalText(const ModelConfig& config) {
  const RopeSettings& rope = config.rope;
  return Cat("family=llama\nlayers=", config.layers, "\nhidden=", config.hidden,
             "\nfeed_forward=", config.feed_forward, "\nheads=", config.heads.queries, ',',
             config.heads.keys, ',', config.heads.size, "\nvocabulary=", config.vocabulary,
             "\nepsilon=", BitsOf(config.norm_epsilon), "\nrope=", BitsOf(rope.theta), ',',
             static_cast<int>(rope.scaling), ',', BitsOf(rope.factor), ',',
             BitsOf(rope.low_frequency_factor), ',', BitsOf(rope.high_frequency_factor), ',',
             BitsOf(rope.original_context), "\ntied=", config.tied_embeddings ? 1 : 0, '\n');
}

std::string LayerTensor(int64_t layer, std::string_view name) {
  return Cat("model.layers.", layer, '.', name);
}

std::vector<TensorSpec> ModelTensors(const ModelConfig& config) {
  const int64_t hidden = config.hidden;
  const int64_t queries = config.heads.queries * config.heads.size;
  const int64_t keys = config.heads.keys * config.heads.size;
  std::vector<TensorSpec> tensors = {{kEmbeddingTensor, {config.vocabulary, hidden}}};
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    const auto add_linear = [&](std::string_view name, int64_t n, int64_t k, bool has_bias) {
      tensors.push_back({LayerTensor(layer, name) + ".weight", {n, k}});
      if (has_bias) tensors.push_back({LayerTensor(layer, name) + ".bias", {n}});
    };
    tensors.push_back({LayerTensor(layer, "input_layernorm.weight"), {hidden}});
    add_linear("self_attn.q_proj", queries, hidden, config.attention_bias);
    add_linear("self_attn.k_proj", keys, hidden, config.attention_bias);
    add_linear("self_attn.v_proj", keys, hidden, config.attention_bias);
    add_linear("self_attn.o_proj", hidden, queries, config.attention_bias);
    tensors.push_back({LayerTensor(layer, "post_attention_layernorm.weight"), {hidden}});
    add_linear("mlp.gate_proj", config.feed_forward, hidden, config.feed_forward_bias);
    add_linear("mlp.up_proj", config.feed_forward, hidden, config.feed_forward_bias);
    add_linear("mlp.down_proj", hidden, config.feed_forward, config.feed_forward_bias);
  }
  tensors.push_back({kFinalNormTensor, {hidden}});
  if (!config.tied_embeddings) tensors.push_back({kHeadTensor, {config.vocabulary, hidden}});
  return tensors;
}

int64_t CountParameters(const ModelConfig& config) {
  int64_t count = 0;
  for (const TensorSpec& tensor : ModelTensors(config)) count += tensor.Rows() * tensor.Columns();
  return count;
}

}  // namespace reprofarm
