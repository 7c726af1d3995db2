// Progress on stderr.
#pragma once

#include <string>

#include "base/progress.h"
#include "base/system/process.h"

namespace reprofarm {

// Shows the progress of work that lasts more than a moment: as one changing line on a terminal, and
// as a line every few seconds in a log.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void Show(const std::string& status);
  // Returns a callback that shows each activity with its percentage. This object must outlive it.
  Progress AsProgress();

 private:
  bool is_terminal_;
  bool has_shown_ = false;
  std::string last_status_;
  SteadyClock::time_point start_ = SteadyClock::now();
  SteadyClock::time_point last_shown_ = start_;
};

}  // namespace reprofarm
