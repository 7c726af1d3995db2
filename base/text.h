// String building, with no dependency beyond the standard library.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace reprofarm {
namespace text_internal {

inline void Append(std::string& out, std::string_view text) { out += text; }
inline void Append(std::string& out, char character) { out += character; }
template <std::integral Integer>
void Append(std::string& out, Integer value) {
  out += std::to_string(value);
}
// A float would otherwise convert to a character. Say how to print it with Fixed().
void Append(std::string& out, std::floating_point auto value) = delete;

}  // namespace text_internal

// Concatenates strings, characters and integers.
template <typename... Parts>
std::string Cat(const Parts&... parts) {
  std::string out;
  (text_internal::Append(out, parts), ...);
  return out;
}

// Concatenates the items of a range with `separator` between them.
template <typename Range>
std::string Join(const Range& items, std::string_view separator) {
  std::string out;
  std::string_view before;
  for (const auto& item : items) {
    out += before;
    text_internal::Append(out, item);
    before = separator;
  }
  return out;
}

// "1 device", "2 devices".
inline std::string Count(int64_t count, std::string_view noun) {
  return Cat(count, ' ', noun, count == 1 ? "" : "s");
}

}  // namespace reprofarm
