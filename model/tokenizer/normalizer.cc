#include "model/tokenizer/normalizer.h"

#include "model/tokenizer/components.h"
#include "model/tokenizer/pattern.h"
#include "model/tokenizer/unicode.h"

namespace reprofarm {
namespace {

Normalizer::Stage ReadNfc(const JsonValue& json) {
  return [place = JsonPlace(json)](std::string_view text, TextBudget& budget) {
    std::string composed = ComposeCharacters(text);
    budget.Rewrite(text.size(), composed.size(), place);
    return composed;
  };
}

Normalizer::Stage ReadPrepend(const JsonValue& json) {
  const std::string prefix = json.Get("prepend").String();
  if (prefix.empty()) throw json.Get("prepend").Bad("must not be empty");
  return [prefix, place = JsonPlace(json)](std::string_view text, TextBudget& budget) {
    budget.Rewrite(0, prefix.size(), place);
    return Cat(prefix, text);
  };
}

Normalizer::Stage ReadReplace(const JsonValue& json) {
  const TextPattern pattern = TextPattern::Read(json.Get("pattern"));
  const std::string content = json.Get("content").String();
  return [pattern, content](std::string_view text, TextBudget& budget) {
    return pattern.Replace(text, content, budget);
  };
}

Normalizer::Stage ReadStage(const JsonValue& json) {
  const JsonValue type = json.Get("type");
  if (type.String() == "NFC") return ReadNfc(json);
  if (type.String() == "Prepend") return ReadPrepend(json);
  if (type.String() == "Replace") return ReadReplace(json);
  throw UnsupportedName(type, "NFC, Prepend and Replace");
}

}  // namespace

Normalizer::Normalizer(const JsonValue& tokenizer) {
  for (const JsonValue& stage : ReadStages(tokenizer, "normalizer", "normalizers")) {
    stages_.push_back(ReadStage(stage));
  }
}

std::string Normalizer::Apply(std::string_view text, TextBudget& budget) const {
  std::string normalized(text);
  for (const Stage& stage : stages_) {
    if (normalized.empty()) break;  // Not even Prepend adds to an empty text.
    normalized = stage(normalized, budget);
  }
  return normalized;
}

}  // namespace reprofarm
