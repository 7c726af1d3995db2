#include "model/tokenizer/components.h"

#include "base/format/printable.h"
#include "model/tokenizer/limits.h"
#include "model/tokenizer/unicode.h"

namespace reprofarm {
namespace {

void AppendStages(const JsonValue& json, std::string_view list_key,
                  std::vector<JsonValue>& stages) {
  if (json.Get("type").String() == "Sequence") {
    for (const JsonValue& item : json.Get(list_key).Items()) AppendStages(item, list_key, stages);
    return;
  }
  if (stages.size() == kMaxStages) throw json.Bad("there may be at most ", kMaxStages, " stages");
  stages.push_back(json);
}

}  // namespace

std::vector<JsonValue> ReadStages(const JsonValue& tokenizer, std::string_view section,
                                  std::string_view list_key) {
  std::vector<JsonValue> stages;
  if (const auto json = tokenizer.Find(section)) AppendStages(*json, list_key, stages);
  return stages;
}

Error UnsupportedName(const JsonValue& name, std::string_view supported) {
  return name.Bad('"', Printable(name.String(), 60), "\" is not supported; reprofarm reads ",
                  supported);
}

int32_t ReadTokenId(const JsonValue& json) {
  return static_cast<int32_t>(json.Integer(0, INT32_MAX));
}

std::string ReadOneCharacter(const JsonValue& json) {
  const std::string& text = json.String();
  if (text.empty() || FrontCharacter(text) != text) throw json.Bad("must be one character");
  return text;
}

}  // namespace reprofarm
