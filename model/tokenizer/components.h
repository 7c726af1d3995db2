// Helpers that the readers of a tokenizer.json's sections share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_reader.h"

namespace reprofarm {

// Returns the stages of a section, with each Sequence replaced by the stages under its `list_key`.
// An absent section has no stages.
std::vector<JsonValue> ReadStages(const JsonValue& tokenizer, std::string_view section,
                                  std::string_view list_key);

// Returns the error for an unsupported name, such as a stage's type. `supported` lists the choices.
Error UnsupportedName(const JsonValue& name, std::string_view supported);

int32_t ReadTokenId(const JsonValue& json);
// Reads a string of exactly one character.
std::string ReadOneCharacter(const JsonValue& json);

}  // namespace reprofarm
