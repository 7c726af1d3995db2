// Makes text from outside safe to show and to store.
#pragma once

#include <string>
#include <string_view>

namespace reprofarm {

bool IsUtf8(std::string_view text);

// Valid UTF-8 with no control characters, and about `limit` bytes at most: safe for a terminal and
// for a protobuf string. Other bytes are written as \xNN.
std::string Printable(std::string_view text, size_t limit = std::string::npos);

// Like Printable, but keeps line breaks.
std::string PrintableLines(std::string_view text, size_t limit = std::string::npos);

}  // namespace reprofarm
