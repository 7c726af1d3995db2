#include "model/config/rope_config.h"

#include <algorithm>

namespace reprofarm {
namespace {

float Float(const JsonValue& value, double low) {
  return static_cast<float>(value.Number(low, kMaxSetting));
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

std::vector<float> ParseDivisors(const JsonValue& list, int64_t pairs) {
  std::vector<float> divisors;
  // A smaller one could take an angle out of the range of CosSin.
  for (const JsonValue& item : list.Items()) divisors.push_back(Float(item, 1.0 / 64));
  if (std::ssize(divisors) != pairs)
    throw list.Bad("lists ", Count(std::ssize(divisors), "factor"), ", but a head rotates ",
                   Count(pairs, "pair"));
  return divisors;
}

void ParseLongRope(const JsonValue& json, float positions, RopeConfig& rope) {
  RopeSettings& settings = rope.settings;
  const std::optional<JsonValue> stated = json.Find("factor");
  const float factor =
      stated ? Float(*stated, kLeastSetting) : positions / settings.original_context;
  if (const std::optional<JsonValue> amplitude = json.Find("attention_factor")) {
    settings.amplitude = Float(*amplitude, kLeastSetting);
  } else if (factor > 1) {
    settings.amplitude = LongRopeAmplitude(factor, settings.original_context);
  }
  RopeSettings long_settings = settings;
  settings.divisors = ParseDivisors(json.Get("short_factor"), rope.size / 2);
  long_settings.divisors = ParseDivisors(json.Get("long_factor"), rope.size / 2);
  rope.long_settings = std::move(long_settings);
}

class RopeReader {
 public:
  RopeReader(const ModelSettings& settings, bool has_window)
      : settings_(settings),
        is_local_(has_window && !settings.family().local_theta_key.empty()),
        inner_(FindInner()) {
    type_ = FindInInner("rope_type");
    if (!type_) type_ = FindInInner("type");
  }

  RopeConfig Read(int64_t head_size, int64_t positions) const {
    RopeConfig rope{.size = head_size};
    std::optional<JsonValue> theta = FindInInner("rope_theta");
    if (!theta)
      theta = settings_.Find(is_local_ ? settings_.family().local_theta_key : "rope_theta");
    if (theta) rope.settings.theta = Float(*theta, 1);
    ReadShare(rope);
    if (inner_ && type_) ReadScaling(*inner_, *type_, static_cast<float>(positions), rope);
    return rope;
  }

 private:
  // transformers 4 writes rope_scaling, which leaves out local layers. 5 writes rope_parameters,
  // with a part for each type of layer where they differ.
  std::optional<JsonValue> FindInner() const {
    std::optional<JsonValue> scaling = settings_.Find("rope_scaling");
    if (scaling && scaling->Members().empty()) scaling.reset();
    std::optional<JsonValue> inner =
        scaling && !is_local_ ? scaling : settings_.Find("rope_parameters");
    if (!inner) return inner;
    const bool is_by_type = inner->Find("sliding_attention") || inner->Find("full_attention");
    const bool has_local_layers = !settings_.family().local_theta_key.empty();
    if (is_by_type && !has_local_layers)
      throw inner->Bad("RoPE settings by layer type are not supported for this family");
    if (is_by_type) return inner->Find(is_local_ ? "sliding_attention" : "full_attention");
    if (has_local_layers && (is_local_ || !scaling) && !inner->Members().empty())
      throw inner->Bad("this family needs a part for full_attention and one for sliding_attention");
    return inner;
  }

  std::optional<JsonValue> FindInInner(std::string_view key) const {
    return inner_ ? inner_->Find(key) : std::nullopt;
  }

  // Proportional RoPE pairs the elements of the whole head, and leaves the slowest pairs still.
  void ReadShare(RopeConfig& rope) const {
    std::optional<JsonValue> share = FindInInner("partial_rotary_factor");
    if (!share) share = settings_.Find("partial_rotary_factor");
    if (!share || share->Number(0, 1) == 1) return;
    const auto size = static_cast<int64_t>(share->Number(0, 1) * static_cast<double>(rope.size));
    if (type_ && type_->String() == "proportional") {
      rope.settings.still_pairs = (rope.size / 2) - (size / 2);
      return;
    }
    if (!settings_.family().rotates_part)
      throw share->Bad("partial rotation is not supported for this family");
    if (size == 0 || size % 2 != 0)
      throw share->Bad("rotates ", size, " elements of a head; that must be even, and at least 2");
    rope.size = size;
  }

  void ReadScaling(const JsonValue& json, const JsonValue& type, float positions,
                   RopeConfig& rope) const {
    const std::string& name = type.String();
    // Dynamic scaling sets in only past max_position_embeddings, where no sequence may go.
    if (name == "default" || name == "dynamic") return;
    if (name == "proportional" && !json.Find("factor")) return;
    RopeSettings& settings = rope.settings;
    if (name == "linear" || name == "proportional") {
      settings.scaling = RopeScaling::kLinear;
      settings.factor = Float(json.Get("factor"), 1);
      return;
    }
    // The top-level key overrides the inner one.
    std::optional<JsonValue> context = settings_.Find("original_max_position_embeddings");
    if (!context) context = json.Find("original_max_position_embeddings");
    settings.original_context = context ? Float(*context, 1) : positions;
    // Phi-3's first configs called LongRoPE "su" or "yarn".
    const bool has_old_name = settings_.family().type == "phi3" && (name == "su" || name == "yarn");
    if (name == "longrope" || has_old_name) return ParseLongRope(json, positions, rope);
    if (name == "llama3") return ParseLlama3(json, settings);
    if (name == "yarn") return ParseYarn(json, positions, settings);
    throw type.Bad("RoPE scaling \"", name,
                   "\" is not supported; default, linear, dynamic, llama3, yarn, longrope and "
                   "proportional are");
  }

  const ModelSettings& settings_;
  bool is_local_;
  std::optional<JsonValue> inner_;
  std::optional<JsonValue> type_;
};

}  // namespace

RopeConfig ParseRope(const ModelSettings& settings, bool has_window, int64_t head_size,
                     int64_t positions) {
  return RopeReader(settings, has_window).Read(head_size, positions);
}

void CheckOneRope(const ModelConfig& config, int64_t shortest, int64_t longest) {
  for (const RopeConfig& rope : config.ropes) {
    if (rope.IsLong(shortest) == rope.IsLong(longest)) continue;
    const auto context = static_cast<int64_t>(rope.settings.original_context);
    throw BadInput("this model changes its RoPE for a whole sequence past ", context,
                   " positions, and a prompt of ", Count(shortest, "token"),
                   " would grow across that; ask for at most ",
                   Count(context + 1 - shortest, "new token"), ", or give a longer prompt");
  }
}

// Configs that add linear or yarn scaling often keep the unscaled length.
int64_t ScaledPositions(const RopeSettings& rope, int64_t positions) {
  auto length = static_cast<double>(positions);
  if (rope.scaling == RopeScaling::kLinear) length *= rope.factor;
  if (rope.scaling == RopeScaling::kYarn) {
    length = std::max(length, double{rope.original_context} * rope.factor);
  }
  return static_cast<int64_t>(std::min(length, kMaxSetting));
}

}  // namespace reprofarm
