// Classifies and normalizes characters as the tokenizers library does. That library follows Unicode
// 16 in patterns and added tokens, 17 in Digits, and 9 in NFC. Tables make up the difference from
// the system's Oniguruma and utf8proc. All text must be valid UTF-8.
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

// These return the bytes of the first or the last character. `text` must not be empty.
std::string_view FrontCharacter(std::string_view text);
std::string_view BackCharacter(std::string_view text);

int32_t CodeOf(std::string_view character);
void AppendCharacter(int32_t code, std::string& text);

// Returns the characters that Unicode 15 and 16 added to "Word" or to one of kPatternProperties.
std::vector<CodeRange> RecentRanges(std::string_view property);

bool IsWhiteSpace(int32_t code);
// The word characters are the alphabetic ones, marks, decimal digits, connectors and joiners.
bool IsWordCharacter(int32_t code);

// Returns the text in Normalization Form C (NFC).
std::string ComposeCharacters(std::string_view text);

}  // namespace reprofarm
