// What the readers of a tokenizer.json's sections have in common.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_reader.h"

namespace reprofarm {

// The stages of a section, with each Sequence replaced by the stages under its `list_key`. None if
// the section is absent.
std::vector<JsonValue> ReadStages(const JsonValue& tokenizer, std::string_view section,
                                  std::string_view list_key);

// The refusal of a name, such as a stage's type. `supported` lists the alternatives.
Error UnsupportedName(const JsonValue& name, std::string_view supported);

int32_t ReadTokenId(const JsonValue& json);
// A string of exactly one character.
std::string ReadOneCharacter(const JsonValue& json);

}  // namespace reprofarm
