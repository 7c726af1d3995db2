#include "model/config/rope_config.h"

#include <algorithm>

namespace reprofarm {
namespace {

constexpr double kLeastSetting = 1e-6;
constexpr double kMaxRopeSetting = 1e12;

float Float(const JsonValue& value, double low) {
  return static_cast<float>(value.Number(low, kMaxRopeSetting));
}

// For these keys, transformers treats a zero as absent.
float NonZeroOr(const JsonValue& json, std::string_view key, float fallback) {
  const std::optional<JsonValue> value = json.Find(key);
  return value && Float(*value, 0) != 0 ? Float(*value, kLeastSetting) : fallback;
}

void ParseLlama3(const JsonValue& json, RopeSettings& rope) {
  rope.scaling = RopeScaling::kLlama3;
  rope.factor = Float(json.Get("factor"), 1);
  rope.slow_turns = Float(json.Get("low_freq_factor"), kLeastSetting);
  rope.fast_turns = Float(json.Get("high_freq_factor"), kLeastSetting);
  if (rope.fast_turns <= rope.slow_turns) {
    throw json.Bad("high_freq_factor must be greater than low_freq_factor");
  }
}

void ParseYarn(const JsonValue& json, float positions, RopeSettings& rope) {
  rope.scaling = RopeScaling::kYarn;
  rope.factor =
      json.IsNull("factor") ? positions / rope.original_context : Float(json.Get("factor"), 1);
  if (rope.factor < 1 || rope.theta == 1) {
    throw json.Bad("yarn needs a factor of at least 1 and a rope_theta above 1");
  }
  rope.slow_turns = NonZeroOr(json, "beta_slow", 1);
  rope.fast_turns = NonZeroOr(json, "beta_fast", 32);
  rope.blends_whole_pairs = json.BoolOr("truncate", true) && !json.IsNull("truncate");
  const float weight = NonZeroOr(json, "mscale", 0);
  const float all_weight = NonZeroOr(json, "mscale_all_dim", 0);
  if (const std::optional<JsonValue> amplitude = json.Find("attention_factor")) {
    rope.amplitude = Float(*amplitude, kLeastSetting);
  } else if (weight != 0 && all_weight != 0) {
    rope.amplitude = YarnAmplitude(rope.factor, weight) / YarnAmplitude(rope.factor, all_weight);
  } else {
    rope.amplitude = YarnAmplitude(rope.factor, 1);
  }
}

void ParseScaling(const JsonValue& config, const JsonValue& json, float positions,
                  RopeSettings& rope) {
  std::optional<JsonValue> type = json.Find("rope_type");
  if (!type) type = json.Find("type");
  if (!type || type->String() == "default") return;
  if (type->String() == "linear") {
    rope.scaling = RopeScaling::kLinear;
    rope.factor = Float(json.Get("factor"), 1);
    return;
  }
  rope.original_context = positions;
  for (const JsonValue& holder : {json, config}) {  // The top-level key overrides the inner one.
    if (const auto context = holder.Find("original_max_position_embeddings")) {
      rope.original_context = Float(*context, 1);
    }
  }
  if (type->String() == "llama3") return ParseLlama3(json, rope);
  if (type->String() == "yarn") return ParseYarn(json, positions, rope);
  throw type->Bad("RoPE scaling \"", type->String(),
                  "\" is not supported; default, linear, llama3 and yarn are");
}

}  // namespace

// transformers 4 writes rope_theta and rope_scaling; 5 writes both inside rope_parameters.
RopeSettings ParseRope(const JsonValue& config, int64_t positions) {
  std::optional<JsonValue> inner = config.Find("rope_scaling");
  if (!inner || inner->Members().empty()) inner = config.Find("rope_parameters");
  RopeSettings rope;
  for (const std::optional<JsonValue>& holder : {std::optional(config), inner}) {
    if (!holder) continue;
    if (const auto theta = holder->Find("rope_theta")) rope.theta = Float(*theta, 1);
    const std::optional<JsonValue> share = holder->Find("partial_rotary_factor");
    if (share && share->Number(0, 1) != 1) throw share->Bad("partial rotation is not supported");
  }
  if (!inner) return rope;
  for (const auto& [key, value] : inner->Members()) {
    if (value.IsObject()) throw value.Bad("RoPE settings by layer type are not supported");
  }
  ParseScaling(config, *inner, static_cast<float>(positions), rope);
  return rope;
}

// Configs that add linear or yarn scaling often keep the unscaled length.
int64_t ScaledPositions(const RopeSettings& rope, int64_t positions) {
  auto length = static_cast<double>(positions);
  if (rope.scaling == RopeScaling::kLinear) length *= rope.factor;
  if (rope.scaling == RopeScaling::kYarn) {
    length = std::max(length, double{rope.original_context} * rope.factor);
  }
  return static_cast<int64_t>(std::min(length, kMaxRopeSetting));
}

}  // namespace reprofarm
