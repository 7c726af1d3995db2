#include "cli/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "base/text.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kEraseLine = "\r\x1B[K";

size_t Characters(const std::string& text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string FormatTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], Characters(Printable(row[i])));
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      line += cell + std::string(widths[i] - Characters(cell) + 2, ' ');
    }
    table += Cat(line.substr(0, line.find_last_not_of(' ') + 1), '\n');
  }
  return table;
}

ProgressLine::ProgressLine() : is_terminal_(isatty(STDERR_FILENO) == 1) {}

ProgressLine::~ProgressLine() {
  if (is_terminal_ && has_shown_) std::cerr << kEraseLine;
}

void ProgressLine::Show(const std::string& status) {
  const auto now = SteadyClock::now();
  Duration interval = has_shown_ ? 5s : 2s;
  if (status == last_status_) interval = 1min;
  if (is_terminal_) interval = 250ms;
  if (now - last_shown_ < interval) return;
  has_shown_ = true;
  last_shown_ = now;
  last_status_ = status;
  const std::string line =
      Cat('[', std::chrono::floor<std::chrono::seconds>(now - start_).count(), " s] ", status);
  // A line that wrapped could not be erased.
  std::cerr << (is_terminal_ ? Cat(kEraseLine, Printable(line, 76)) : Cat(Printable(line), '\n'));
}

Progress ProgressLine::AsProgress() {
  return [this](std::string_view activity, int64_t done, int64_t total) {
    Show(Cat(activity, ": ", 100 * done / std::max<int64_t>(total, 1), '%'));
  };
}

}  // namespace reprofarm
