// A byte-level vocabulary spells each byte as one printable character.
#pragma once

#include <string>
#include <string_view>

namespace reprofarm {

std::string SpellBytes(std::string_view bytes);
// Reverses SpellBytes. A token with any character outside the alphabet stands for itself.
std::string UnspellBytes(std::string_view token);

}  // namespace reprofarm
