// The text of a config that goes into content hashes, and so into the ids of cases. What it says of
// an existing model must never change, so a new setting is written only where it is used.
#include "model/config/config.h"

namespace reprofarm {
namespace {

// Floats are written as their bits.
std::string Floats(const std::vector<float>& values) {
  std::vector<uint32_t> bits;
  bits.reserve(values.size());
  for (const float value : values) bits.push_back(BitsOf(value));
  return Join(bits, ",");
}

std::string Flags(std::initializer_list<bool> values) {
  std::string text;
  for (const bool value : values) text += value ? 'y' : 'n';
  return text;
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

std::string HeadsText(const Heads& heads) {
  return Cat(heads.queries, ',', heads.keys, ',', heads.size);
}

std::string RopeText(const RopeSettings& rope) {
  std::string text =
      Cat("rope=", static_cast<int>(rope.scaling), ',', Flags({rope.blends_whole_pairs}), ',',
          Floats({rope.theta, rope.factor, rope.slow_turns, rope.fast_turns, rope.original_context,
                  rope.amplitude}),
          '\n');
  if (!rope.divisors.empty()) text += Cat("divisors=", Floats(rope.divisors), '\n');
  if (rope.still_pairs > 0) text += Cat("still_pairs=", rope.still_pairs, '\n');
  return text;
}

// The settings that only families which are named in the hash can have.
std::string FamilyText(const ModelConfig& config) {
  const ExpertsConfig& experts = config.experts;
  const DeltaHeads& delta = config.delta_heads;
  std::string text =
      Cat("family=", config.family.type,
          "\nscales=", Floats({config.embedding_scale, config.branch_scale, config.logit_scale}),
          "\nexperts=", experts.count, ',', experts.per_token, ',', experts.width, ',',
          Flags({experts.renormalizes}), ',', Floats({experts.limit, experts.steepness}),
          "\ndelta=", delta.keys, ',', delta.values, ',', delta.key_size, ',', delta.value_size,
          ',', config.delta_taps, "\nlayer_embedding=", config.layer_embedding, '\n');
  for (const RopeConfig& rope : config.ropes) text += Cat("rotated=", rope.size, '\n');
  for (const LayerConfig& layer : config.by_layer) {
    text += Cat("parts=", layer.feed_forward, ',', Flags({layer.has_experts}));
    if (const std::optional<AttentionConfig>& attention = layer.attention) {
      text += Cat(',', HeadsText(attention->heads), ',', attention->rope.value_or(-1), ',',
                  attention->shared_cache.value_or(-1), ',', Flags({attention->values_are_keys}));
    }
    text += '\n';
  }
  return text;
}

}  // namespace

std::string CanonicalText(const ModelConfig& config) {
  const Family& family = config.family;
  std::string text = Cat(
      "blocks=",
      Flags({family.learns_positions, family.head_norm != HeadNorm::kNone,
             !family.norms.down.empty(), family.gains_add_one, family.scales_embedding}),
      "\nbiases=", Flags({config.qkv_bias, config.attention_out_bias, config.feed_forward_bias}),
      "\nhidden=", config.hidden, "\nfeed_forward=", config.feed_forward,
      "\nheads=", HeadsText(config.heads), "\nvocabulary=", config.vocabulary,
      "\ntied=", Flags({config.tied_embeddings}), "\nepsilon=", Floats({config.norm_epsilon}),
      "\nactivation=", ActivationName(config.activation),
      "\nlogit_cap=", Floats({config.logit_cap}), '\n');
  if (config.ropes.empty()) text += RopeText({});
  for (const RopeConfig& rope : config.ropes) {
    text += RopeText(rope.settings);
    if (rope.long_settings) text += RopeText(*rope.long_settings);
  }
  if (family.learns_positions) text += Cat("positions=", config.max_positions, '\n');
  for (const LayerConfig& layer : config.by_layer) {
    if (!layer.attention) continue;
    const Scoring& scoring = layer.attention->scoring;
    text += Cat("layer=", Floats({scoring.scale, scoring.cap}), ',', scoring.window, '\n');
  }
  return family.is_named_in_hash ? text + FamilyText(config) : text;
}

}  // namespace reprofarm
