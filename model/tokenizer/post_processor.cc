#include "model/tokenizer/post_processor.h"

#include "model/tokenizer/components.h"
#include "model/tokenizer/limits.h"

namespace reprofarm {
namespace {

PromptFrame ReadTemplate(const JsonValue& json) {
  const JsonValue single = json.Get("single");
  PromptFrame frame;
  int texts = 0;
  for (const JsonValue& item : single.Items()) {
    if (const std::optional<JsonValue> sequence = item.Find("Sequence")) {
      if (sequence->Get("id").String() != "A") throw UnsupportedName(sequence->Get("id"), "A");
      ++texts;
      continue;
    }
    const std::string name = item.Get("SpecialToken").Get("id").String();
    // Each id under this name keeps a copy of the name for its error messages.
    if (name.size() > kMaxTemplateNameBytes) {
      throw item.Bad("the name is longer than ", kMaxTemplateNameBytes, " bytes");
    }
    for (const JsonValue& id : json.Get("special_tokens").Get(name).Get("ids").Items()) {
      (texts == 0 ? frame.before : frame.after).push_back(ReadTokenId(id));
    }
    if (frame.before.size() + frame.after.size() > kMaxTemplateTokens) {
      throw single.Bad("may add at most ", kMaxTemplateTokens, " tokens");
    }
  }
  if (texts != 1) throw single.Bad("must hold the text exactly once");
  return frame;
}

// Reads the id from a pair such as ["<s>", 0].
Tokens ReadNamedId(const JsonValue& json) {
  const std::vector<JsonValue> parts = json.Items();
  if (parts.size() != 2) throw json.Bad("must hold a token and its id");
  return {ReadTokenId(parts[1])};
}

PromptFrame ReadFrame(const JsonValue& json) {
  const JsonValue type = json.Get("type");
  if (type.String() == "TemplateProcessing") return ReadTemplate(json);
  if (type.String() == "RobertaProcessing") {
    return {.before = ReadNamedId(json.Get("cls")), .after = ReadNamedId(json.Get("sep"))};
  }
  throw UnsupportedName(type, "ByteLevel, RobertaProcessing and TemplateProcessing");
}

}  // namespace

PromptFrame ReadPostProcessor(const JsonValue& tokenizer) {
  std::optional<PromptFrame> frame;
  for (const JsonValue& json : ReadStages(tokenizer, "post_processor", "processors")) {
    if (json.Get("type").String() == "ByteLevel") continue;  // It only moves offsets.
    // The library would give a second stage the first stage's parts as separate texts.
    if (frame) throw json.Bad("a second stage that adds tokens is not supported");
    frame = ReadFrame(json);
  }
  return frame.value_or(PromptFrame());
}

}  // namespace reprofarm
