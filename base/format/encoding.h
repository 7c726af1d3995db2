// Letter case and encodings of text from outside.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace reprofarm {

// Changes only A to Z, whatever the locale.
inline std::string LowerCase(std::string_view text) {
  std::string out(text);
  for (char& character : out) {
    if (character >= 'A' && character <= 'Z') character = static_cast<char>(character - 'A' + 'a');
  }
  return out;
}

// Throws if `text` starts with the byte order mark of UTF-16. `source` names it in the error.
inline void RefuseUtf16(std::string_view text, std::string_view source) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw BadInput(source, ": is UTF-16; save it as UTF-8");
  }
}

}  // namespace reprofarm
