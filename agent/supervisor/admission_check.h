// Whether an agent may start a task now: its GPU must be free, and the site's own check must agree.
// Both are asked in a child process, since either can block.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/system/process.h"

namespace reprofarm {

struct AdmissionOptions {
  std::string device;       // For the site's check.
  std::string pci_address;  // Of the GPU that must be free; empty for none.
  std::string check;        // A shell command; empty for none.
  int64_t own_processes = 0;
};

class AdmissionCheck {
 public:
  explicit AdmissionCheck(AdmissionOptions options) : options_(std::move(options)) {}
  AdmissionCheck(const AdmissionCheck&) = delete;
  AdmissionCheck& operator=(const AdmissionCheck&) = delete;
  ~AdmissionCheck() { EndChild(); }

  // Never blocks; call it again until it is true. An answer holds for a few seconds.
  bool IsOpen(bool has_worker);
  // Why it was last found closed; empty if it was open.
  const std::string& reason() const { return reason_; }

 private:
  // It is given a moment to end all that the site's check started.
  void EndChild();

  AdmissionOptions options_;
  std::optional<ChildProcess> child_;
  SteadyClock::time_point
      until_;  // When the child has taken too long, or else the answer is stale.
  std::string reason_;
};

// The child's work. Returns its exit code.
int RunAdmissionCheck(const AdmissionOptions& options);

}  // namespace reprofarm
