#include "cli/progress_line.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "base/format/printable.h"
#include "base/text.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kEraseLine = "\r\x1B[K";

}  // namespace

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
