// Suggests a correction for a word that was probably mistyped.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace reprofarm {

// `; did you mean "new_tokens"?` if a choice is close to `word`, or else a list of the choices.
std::string Suggest(std::string_view word, std::span<const std::string> choices);

}  // namespace reprofarm
