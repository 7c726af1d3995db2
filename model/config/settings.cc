#include "model/config/settings.h"

#include <algorithm>
#include <vector>

namespace reprofarm {
namespace {

constexpr std::string_view kTieKey = "tie_word_embeddings";

const Wrapper* FindWrapper(const JsonValue& file) {
  const auto found = std::ranges::find(Wrappers(), file.Get("model_type").String(), &Wrapper::type);
  return found == Wrappers().end() ? nullptr : &*found;
}

JsonValue TextConfig(const JsonValue& file) {
  return FindWrapper(file) == nullptr ? file : file.Get("text_config");
}

// A wrapper's own key comes first.
std::optional<bool> WrapperTies(const JsonValue& file) {
  const Wrapper* wrapper = FindWrapper(file);
  if (wrapper == nullptr) return std::nullopt;
  return file.BoolOr(kTieKey, wrapper->ties_embeddings || TextConfig(file).BoolOr(kTieKey, false));
}

const Family* FindFamily(const JsonValue& file) {
  const JsonValue text = TextConfig(file);
  const std::optional<JsonValue> stated = text.Find("model_type");
  const std::string type = stated ? stated->String() : std::string(FindWrapper(file)->text_type);
  std::vector<std::string_view> types;
  for (const Family& family : Families()) {
    if (family.type == type) return &family;
    types.push_back(family.type);
  }
  for (const Wrapper& wrapper : Wrappers()) types.push_back(wrapper.type);
  std::ranges::sort(types);
  throw text.Get("model_type")
      .Bad('"', type, "\" models are not supported; these are: ", Join(types, ", "));
}

}  // namespace

ModelSettings::ModelSettings(const JsonValue& file)
    : wrapper_(FindWrapper(file)),
      stated_(TextConfig(file)),
      wrapper_ties_(WrapperTies(file)),
      family_(FindFamily(file)),
      defaults_(JsonValue::Parse(family_->defaults, Cat("the defaults of ", family_->type))) {}

std::optional<JsonValue> ModelSettings::Find(std::string_view key) const {
  const std::optional<JsonValue> value = stated_.Find(key);
  return value ? value : defaults_.Find(key);
}

JsonValue ModelSettings::Get(std::string_view key) const {
  const std::optional<JsonValue> value = Find(key);
  return value ? *value : stated_.Get(key);
}

std::optional<JsonValue> ModelSettings::FindUnlessNull(std::string_view key) const {
  return stated_.IsNull(key) ? std::nullopt : Find(key);
}

bool ModelSettings::Flag(std::string_view key) const {
  const std::optional<JsonValue> value = Find(key);
  return value && value->Bool();
}

int64_t ModelSettings::CountOr(std::string_view key, int64_t high, int64_t fallback) const {
  const std::optional<JsonValue> value = Find(key);
  return value ? value->Integer(1, high) : fallback;
}

float ModelSettings::FloatOr(std::string_view key, double low, float fallback) const {
  const std::optional<JsonValue> value = Find(key);
  return value ? static_cast<float>(value->Number(low, kMaxSetting)) : fallback;
}

bool ModelSettings::TiesEmbeddings() const {
  return wrapper_ties_ ? *wrapper_ties_ : Flag(kTieKey);
}

bool ModelSettings::CapsLogits() const {
  return family_->caps_logits && (wrapper_ == nullptr || !wrapper_->ignores_logit_cap) &&
         FindUnlessNull("final_logit_softcapping");
}

}  // namespace reprofarm
