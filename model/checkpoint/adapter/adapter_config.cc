#include "model/checkpoint/adapter/adapter_config.h"

#include <bit>
#include <cmath>

#include "kernels/float_environment.h"
#include "model/checkpoint/refusals.h"
#include "model/checkpoint/weight_files.h"
#include "model/config/model_json.h"

namespace reprofarm {
namespace {

constexpr int64_t kMaxRank = 1024;
constexpr double kMaxAlpha = 1e12;
constexpr double kDefaultRankAndAlpha = 8;

void RefuseLoraVariants(const JsonValue& json) {
  ReadChoice(json.Get("peft_type"), {"lora"});
  ReadChoice(json, "task_type", {"causal_lm"});
  for (const auto& [key, feature] : {std::pair("use_dora", "DoRA"),
                                     {"use_qalora", "QA-LoRA"},
                                     {"use_bdlora", "block-diagonal LoRA"},
                                     {"alora_invocation_tokens", "activated LoRA"},
                                     {"arrow_config", "Arrow"},
                                     {"kasa_config", "KaSA"},
                                     {"monteclora_config", "MonteCLoRA"},
                                     {"lora_bias", "a bias in LoRA's own layers"},
                                     {"layer_replication", "replicated layers"},
                                     {"target_parameters", "LoRA on stacked parameters"},
                                     {"trainable_token_indices", "trainable tokens"},
                                     {"ensure_weight_tying", "tied adapters"}}) {
    RefuseIfSet(json, key, feature);
  }
  // The other ways to start, such as PiSSA and LoftQ, also change the base's weights.
  const std::optional<JsonValue> start = json.Find("init_lora_weights");
  if (start && start->IsString()) ReadChoice(*start, {"gaussian", "eva", "orthogonal", "mica"});
}

// As in peft, a text is a regular expression, and a list has the endings of names.
ModulePatterns ReadModules(const std::optional<JsonValue>& value) {
  ModulePatterns patterns;
  if (!value) return patterns;
  if (value->IsString()) {
    patterns.AddWholeRegex(value->String(), *value);
  } else {
    for (const JsonValue& ending : value->Items()) patterns.AddEnding(ending.String());
  }
  return patterns;
}

// Returns the first part of a module's name that is a number, or else an empty text.
std::string LayerOf(const std::string& module) {
  for (size_t start = 0; start < module.size();) {
    const size_t end = std::min(module.find('.', start), module.size());
    if (module.find_first_not_of("0123456789", start) >= end) {
      return module.substr(start, end - start);
    }
    start = end + 1;
  }
  return "";
}

}  // namespace

AdapterConfig::AdapterConfig(const Path& folder)
    : json_(ReadModelJson(folder / kAdapterConfigFile, kMaxConfigBytes)) {
  RefuseLoraVariants(json_);
  rank_ = ReadSetting("r", "rank_pattern", [](const JsonValue& value) {
    return static_cast<double>(value.Integer(1, kMaxRank));
  });
  alpha_ = ReadSetting("lora_alpha", "alpha_pattern",
                       [](const JsonValue& value) { return value.Number(-kMaxAlpha, kMaxAlpha); });
  is_rank_stabilized_ = json_.BoolOr("use_rslora", false);
  canonical_text_ += Cat("rslora=", is_rank_stabilized_ ? 'y' : 'n', '\n');

  const std::optional<JsonValue> targets = json_.Find("target_modules");
  if (targets && (!targets->IsString() || LowerCase(targets->String()) != "all-linear")) {
    targeted_ = ReadModules(targets);
  }
  excluded_ = ReadModules(json_.Find("exclude_modules"));
  if (const auto layers = json_.Find("layers_to_transform")) {
    for (const JsonValue& layer : layers->IsList() ? layers->Items() : std::vector{*layers}) {
      layers_.insert(Cat(layer.Integer(0, INT32_MAX)));
    }
  }
  std::set<std::string> copied;
  if (const auto names = json_.Find("modules_to_save")) {
    for (const JsonValue& name : names->Items()) copied.insert(name.String());
  }
  for (const std::string& name : copied) {
    copied_.AddEnding(name);
    canonical_text_ += Cat("copied=", name.size(), ':', name, '\n');
  }
}

std::string AdapterConfig::BaseName() const {
  const std::optional<JsonValue> name = json_.Find("base_model_name_or_path");
  if (name && name->String().find('\0') != std::string::npos) throw name->Bad("holds a NUL");
  if (name && !name->String().empty()) return name->String();
  throw json_.Bad("names no base model; set base_model_name_or_path, or put the adapter's files ",
                  "in the base's folder");
}

std::string AdapterConfig::BaseRevision() const {
  const std::optional<JsonValue> revision = json_.Find("revision");
  return revision && !revision->String().empty() ? revision->String() : "main";
}

bool AdapterConfig::Targets(const std::string& module) const {
  const std::string layer = LayerOf(module);
  return (!targeted_ || targeted_->HasMatch(module)) && !excluded_.HasMatch(module) &&
         (layers_.empty() || layer.empty() || layers_.contains(layer));
}

int64_t AdapterConfig::Rank(const std::string& module) const {
  return static_cast<int64_t>(rank_.Of(module));
}

float AdapterConfig::Scale(const std::string& module) const {
  const DefaultFloatEnvironment environment;
  const double rank = rank_.Of(module);
  return static_cast<float>(alpha_.Of(module) / (is_rank_stabilized_ ? std::sqrt(rank) : rank));
}

// peft takes the first pattern that matches, but sorts the patterns when it saves them. So where
// two disagree, the file cannot say which one the adapter was trained with.
double AdapterConfig::Setting::Of(const std::string& module) const {
  const std::vector<size_t> matches = patterns.Matches(module);
  if (matches.empty()) return usual;
  for (const size_t match : matches) {
    if (overrides[match].first != overrides[matches.front()].first) {
      throw overrides[match].second.Bad("another pattern gives ", module,
                                        " another value; keep only one of them");
    }
  }
  return overrides[matches.front()].first;
}

AdapterConfig::Setting AdapterConfig::ReadSetting(std::string_view key,
                                                  std::string_view patterns_key,
                                                  double (*read)(const JsonValue&)) {
  const std::optional<JsonValue> usual = json_.Find(key);
  Setting setting{.usual = usual ? read(*usual) : kDefaultRankAndAlpha};
  canonical_text_ += Cat(key, '=', std::bit_cast<uint64_t>(setting.usual), '\n');
  const std::optional<JsonValue> patterns = json_.Find(patterns_key);
  if (!patterns) return setting;
  for (const auto& [pattern, value] : patterns->Members()) {
    setting.patterns.AddEndingRegex(pattern, value);
    setting.overrides.emplace_back(read(value), value);
    canonical_text_ += Cat(patterns_key, '=', pattern.size(), ':', pattern, ',',
                           std::bit_cast<uint64_t>(read(value)), '\n');
  }
  return setting;
}

}  // namespace reprofarm
