// Characters as the tokenizers library sees them. Its parts follow different versions of Unicode:
// 16 in patterns and added tokens, 17 in Digits, and 9 in NFC. The tables here lead from the
// system's PCRE2 and utf8proc to those. All text must be valid UTF-8.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reprofarm {

struct CodeRange {
  int32_t first;
  int32_t last;
};

// The bytes of one character. `text` must not be empty.
std::string_view FrontCharacter(std::string_view text);
std::string_view BackCharacter(std::string_view text);

int32_t CodeOf(std::string_view character);
void AppendCharacter(int32_t code, std::string& text);

std::vector<CodeRange> WhiteSpaceRanges();
// What Unicode 15 and 16 added to a general category ("Lu") or to a group of them ("L").
std::vector<CodeRange> RecentRanges(std::string_view category);

bool IsWhiteSpace(int32_t code);
// Alphabetic characters, marks, decimal digits, connectors and joiners.
bool IsWordCharacter(int32_t code);

// Normalization Form C.
std::string ComposeCharacters(std::string_view text);

}  // namespace reprofarm
