// String building, with no dependency beyond the standard library.
#pragma once

#include <concepts>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

namespace reprofarm {
namespace text_internal {

inline void Append(std::string& out, std::string_view text) { out += text; }
inline void Append(std::string& out, char character) { out += character; }
template <std::integral Integer>
void Append(std::string& out, Integer value) {
  out += std::to_string(value);
}
// A float would otherwise convert to a character. Fixed() prints them.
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

// Joins the first `most` names and counts the rest: "a, b, c and 7 more".
template <typename Range>
std::string ListSome(const Range& names, int64_t most = 5) {
  const int64_t left_out = std::ssize(names) - most;
  if (left_out <= 1) return Join(names, ", ");
  const std::vector<std::string> first(names.begin(), std::next(names.begin(), most));
  return Cat(Join(first, ", "), " and ", left_out, " more");
}

// The bytes of a contiguous range as they lie in memory: little-endian, on every supported host.
template <typename Range>
std::string_view BytesOf(const Range& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(*values.data())};
}

// "1 device", "2 devices".
inline std::string Count(int64_t count, std::string_view noun) {
  return Cat(count, ' ', noun, count == 1 ? "" : "s");
}

}  // namespace reprofarm
