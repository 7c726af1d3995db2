#include "base/format/hex.h"

#include <charconv>

namespace reprofarm {

std::string Hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text += {kDigits[byte / 16], kDigits[byte % 16]};
  return text;
}

std::string ShortHex(std::string_view bytes) { return Hex(bytes.substr(0, 6)); }

std::optional<std::string> FromHex(std::string_view text) {
  std::string bytes;
  for (; text.size() >= 2; text.remove_prefix(2)) {
    unsigned char byte = 0;
    const char* first = &text.front();
    if (std::from_chars(first, first + 2, byte, 16).ptr != first + 2) break;
    bytes += static_cast<char>(byte);
  }
  return text.empty() ? std::optional(bytes) : std::nullopt;
}

}  // namespace reprofarm
