// Refuses settings that would make a checkpoint another model than the one that reprofarm computes.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

#include "base/format/encoding.h"
#include "base/json_reader.h"

namespace reprofarm {

// Throws unless the key is absent, null, false or empty. `feature` names what it turns on.
inline void RefuseIfSet(const JsonValue& json, std::string_view key, std::string_view feature) {
  const std::optional<JsonValue> value = json.Find(key);
  if (!value) return;
  const auto is_set = [&] {
    if (value->IsList()) return !value->Items().empty();
    if (value->IsObject()) return !value->Members().empty();
    return value->IsString() ? !value->String().empty() : value->Bool();
  };
  if (is_set()) throw value->Bad("reprofarm does not support ", feature);
}

// Returns the string in lower case, and throws unless it is then one of `choices`.
inline std::string ReadChoice(const JsonValue& value,
                              std::initializer_list<std::string_view> choices) {
  std::string text = LowerCase(value.String());
  if (std::ranges::count(choices, text) == 0) {
    throw value.Bad('"', value.String(), "\" is not supported; reprofarm reads ",
                    Join(choices, ", "));
  }
  return text;
}

// Does the same for a member, for which the first choice is the default.
inline std::string ReadChoice(const JsonValue& json, std::string_view key,
                              std::initializer_list<std::string_view> choices) {
  const std::optional<JsonValue> value = json.Find(key);
  return value ? ReadChoice(*value, choices) : std::string(*choices.begin());
}

}  // namespace reprofarm
