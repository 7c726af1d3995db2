// Bytes as hex digits.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace reprofarm {

std::string Hex(std::string_view bytes);
// Returns nothing unless the text is pairs of hex digits.
std::optional<std::string> FromHex(std::string_view text);
// The first twelve hex digits, enough to tell digests apart by eye.
std::string ShortHex(std::string_view bytes);

}  // namespace reprofarm
