#include "model/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "base/error.h"
#include "model/tokenizer/unicode_tables.h"

namespace reprofarm {
namespace {

// utf8proc 2.8 takes this vowel for a final consonant, and drops it after a syllable.
constexpr int32_t kHangulVowelOYae = 0x11A7;

bool IsContinuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

// Returns the row of a sorted table that holds `code`, or null.
template <typename Row, size_t Size>
const Row* FindRow(const std::array<Row, Size>& table, int32_t code) {
  const auto row = std::ranges::lower_bound(table, code, {}, &Row::last);
  return row != table.end() && row->first <= code ? &*row : nullptr;
}

int CombiningClass(int32_t code) { return utf8proc_get_property(code)->combining_class; }

void AppendDecomposed(int32_t code, std::vector<int32_t>& codes) {
  std::array<int32_t, 8> parts{};  // Unicode's longest canonical decomposition has four.
  const auto count =
      utf8proc_decompose_char(code, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
  if (count < 0 || count > std::ssize(parts)) {
    throw Error(ErrorKind::kInternal, "cannot decompose the character ", code);
  }
  codes.insert(codes.end(), parts.begin(), parts.begin() + count);
}

// Sorts by combining class, and keeps the order of equals. utf8proc's own sort is quadratic.
void SortMarks(std::span<int32_t> marks) {
  std::multimap<int, int32_t> by_class;
  for (const int32_t mark : marks) by_class.emplace(CombiningClass(mark), mark);
  auto next = marks.begin();
  for (const auto& entry : by_class) *next++ = entry.second;
}

// Composes `codes`, appends the result to `text`, and clears `codes`.
void FlushComposed(std::vector<int32_t>& codes, std::string& text) {
  if (codes.empty()) return;
  const auto is_mark = [](int32_t code) { return CombiningClass(code) != 0; };
  for (auto end = codes.begin(); end != codes.end();) {
    const auto begin = std::find_if(end, codes.end(), is_mark);
    end = std::find_if_not(begin, codes.end(), is_mark);
    SortMarks({begin, end});
  }
  const auto count =
      utf8proc_normalize_utf32(codes.data(), std::ssize(codes),
                               static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  if (count < 0) throw Error(ErrorKind::kInternal, "cannot compose: ", utf8proc_errmsg(count));
  for (int64_t i = 0; i < count; ++i) AppendCharacter(codes[i], text);
  codes.clear();
}

}  // namespace

std::string_view FrontCharacter(std::string_view text) {
  size_t end = 1;
  while (end < text.size() && IsContinuation(text[end])) ++end;
  return text.substr(0, end);
}

std::string_view BackCharacter(std::string_view text) {
  size_t begin = text.size() - 1;
  while (begin > 0 && IsContinuation(text[begin])) --begin;
  return text.substr(begin);
}

int32_t CodeOf(std::string_view character) {
  int32_t code = 0;
  utf8proc_iterate(reinterpret_cast<const uint8_t*>(character.data()), std::ssize(character),
                   &code);
  return code;
}

void AppendCharacter(int32_t code, std::string& text) {
  std::array<uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data()));
}

std::vector<CodeRange> RecentRanges(std::string_view property) {
  std::vector<CodeRange> ranges;
  for (const auto [first, last, category] : kRecentCharacters) {
    const bool has_property = property == "Word"    ? IsWordCharacter(first)
                              : property == "Digit" ? category == "Nd"
                                                    : category.starts_with(property);
    if (has_property) ranges.push_back({first, last});
  }
  for (const auto [first, last, script] : kRecentScripts) {
    if (script == property) ranges.push_back({first, last});
  }
  return ranges;
}

bool IsWhiteSpace(int32_t code) { return FindRow(kWhiteSpace, code) != nullptr; }

bool IsWordCharacter(int32_t code) {
  const CategoryRange* recent = FindRow(kRecentCharacters, code);
  const std::string_view category =
      recent != nullptr ? recent->category : utf8proc_category_string(code);
  return category.starts_with('L') || category.starts_with('M') || category == "Nd" ||
         category == "Nl" || category == "Pc" || FindRow(kOtherWordCharacters, code) != nullptr;
}

std::string ComposeCharacters(std::string_view text) {
  std::string composed;
  std::vector<int32_t> pending;
  while (!text.empty()) {
    const std::string_view character = FrontCharacter(text);
    text.remove_prefix(character.size());
    const int32_t code = CodeOf(character);
    if (code == kHangulVowelOYae || FindRow(kInertInUnicode9, code) != nullptr) {
      FlushComposed(pending, composed);
      composed += character;
    } else {
      AppendDecomposed(code, pending);
    }
  }
  FlushComposed(pending, composed);
  return composed;
}

}  // namespace reprofarm
