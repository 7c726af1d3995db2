#include "base/format/printable.h"

#include <utf8proc.h>

#include "base/format/hex.h"
#include "base/text.h"

namespace reprofarm {
namespace {

struct Character {
  utf8proc_int32_t code = 0;
  size_t length = 0;  // Zero if the text does not start with valid UTF-8.
};

Character FirstCharacter(std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &code);
  return {.code = code, .length = length > 0 ? static_cast<size_t>(length) : 0};
}

}  // namespace

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = FirstCharacter(text).length;
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string Printable(std::string_view text, size_t limit) {
  std::string out;
  while (!text.empty()) {
    if (out.size() >= limit) return out + "...";
    const auto [code, length] = FirstCharacter(text);
    const bool is_plain = length > 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CC &&
                          code != 0xFFFE && code != 0xFFFF;  // XML cannot hold these two.
    const std::string_view piece = text.substr(0, is_plain ? length : 1);
    if (is_plain) {
      out += piece;
    } else {
      out += piece == "\n" ? "\\n" : Cat("\\x", Hex(piece));
    }
    text.remove_prefix(piece.size());
  }
  return out;
}

std::string PrintableLines(std::string_view text, size_t limit) {
  std::string out;
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    out += Printable(text.substr(0, end), limit - out.size());
    if (out.size() >= limit) return out;
    out += '\n';
    text.remove_prefix(end + 1);
  }
  return out + Printable(text, limit - out.size());
}

}  // namespace reprofarm
