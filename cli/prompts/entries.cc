#include "cli/prompts/entries.h"

#include <algorithm>

#include "base/format/printable.h"

namespace reprofarm {
namespace {

constexpr size_t kMaxTakenBytes = size_t{32} << 20;  // The total size of the entries that are used.
constexpr int64_t kMaxPrompts = 1'000'000;

}  // namespace

std::string_view WithoutWhiteSpace(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

std::string_view TextCursor::Take(size_t bytes) {
  const std::string_view taken = rest_.substr(0, bytes);
  for (size_t i = 0; i < taken.size(); ++i) {
    if (taken[i] == '\n' || (taken[i] == '\r' && !rest_.substr(i).starts_with("\r\n"))) ++line_;
  }
  rest_.remove_prefix(taken.size());
  return taken;
}

std::string_view TextCursor::TakeLine() {
  SkipByteOrderMark();
  const std::string_view line(
      rest_.begin(), std::ranges::find_if(rest_, [](char c) { return c == '\r' || c == '\n'; }));
  rest_.remove_prefix(line.size());
  Take(rest_.starts_with("\r\n") ? 2 : 1);
  return line;
}

void TextCursor::SkipWhiteSpace() {
  do {
    SkipByteOrderMark();
    Take(rest_.find_first_not_of(kWhiteSpace));
  } while (rest_.starts_with(kByteOrderMark));
}

void TextCursor::SkipByteOrderMark() {
  if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
}

void Entries::Add(std::string_view text, int64_t line) {
  const std::string place = Place(line);
  if (text.size() > kMaxEntryBytes) {
    throw BadInput(place, ": is longer than the limit of ", kMaxEntryBytes, " bytes");
  }
  if (!IsUtf8(text)) throw BadInput(place, ": is not UTF-8; save the file as UTF-8");
  bytes_ += text.size();
  if (std::ssize(prompts_) == kMaxPrompts || bytes_ > kMaxTakenBytes) {
    throw BadInput(place, ": is past the limit of ", kMaxPrompts, " prompts or ", kMaxTakenBytes,
                   " bytes; take fewer with max_prompts or --max-prompts");
  }
  prompts_.push_back({std::string(text), place});
}

std::vector<Prompt> Entries::Finish() && {
  if (prompts_.empty()) throw BadInput(name_, ": has no prompts");
  return std::move(prompts_);
}

void AddLines(std::string_view text, Entries& entries) {
  for (TextCursor cursor(text); !cursor.rest().empty() && !entries.IsFull();) {
    const int64_t number = cursor.line();
    const std::string_view line = cursor.TakeLine();
    if (!WithoutWhiteSpace(line).empty()) entries.Add(line, number);
  }
}

}  // namespace reprofarm
