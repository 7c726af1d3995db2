// The entries of a prompts file: its lines, its JSON records, or the cells of one column.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/prompts/prompts_file.h"

namespace reprofarm {

inline constexpr size_t kMaxEntryBytes = size_t{8} << 20;
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
inline constexpr std::string_view kWhiteSpace = " \t\r\n";

std::string_view WithoutWhiteSpace(std::string_view text);

// The unread part of a text, and the line on which it starts. A line may end in LF, CR LF or CR.
class TextCursor {
 public:
  explicit TextCursor(std::string_view text) : rest_(text) {}

  std::string_view rest() const { return rest_; }
  int64_t line() const { return line_; }

  std::string_view Take(size_t bytes);
  // Returns the line without its end.
  std::string_view TakeLine();
  void SkipWhiteSpace();
  // Concatenated files may have a byte order mark at the start of each.
  void SkipByteOrderMark();

 private:
  std::string_view rest_;
  int64_t line_ = 1;
};

// Collects a file's entries as plain texts, and holds them to the limits on their size and number.
class Entries {
 public:
  explicit Entries(const PromptsFile& file) : name_(file.path.string()), limit_(file.limit) {}

  // Returns true once there are as many as the user asked for.
  bool IsFull() const { return limit_ > 0 && std::ssize(prompts_) >= limit_; }
  std::string Place(int64_t line) const { return Cat(name_, ':', line); }
  void Add(std::string_view text, int64_t line);
  // Throws if there are none.
  std::vector<Prompt> Finish() &&;

 private:
  std::string name_;
  int64_t limit_;
  size_t bytes_ = 0;
  std::vector<Prompt> prompts_;
};

// Adds each line that is not blank.
void AddLines(std::string_view text, Entries& entries);

}  // namespace reprofarm
