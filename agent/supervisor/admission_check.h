// The admission check decides whether an agent may start a task now: its GPU must be free, and the
// site's own check must succeed. Both are tested in a child process, since either can block.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/system/process.h"

namespace reprofarm {

struct AdmissionOptions {
  std::string device;       // A GPU's UUID, or a CPU back end's name.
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

  // Whether a task may start. It never blocks, so poll it. An answer is cached for a few seconds.
  bool Admits(bool has_worker);
  // Why the last check refused a task; empty if it did not.
  const std::string& reason() const { return reason_; }

 private:
  // Stops the child, and gives it a moment to kill what the site's check started.
  void EndChild();

  AdmissionOptions options_;
  std::optional<ChildProcess> child_;
  // When the running child times out, or else when the cached answer expires.
  SteadyClock::time_point until_;
  std::string reason_;
};

// The main function of the child process. Returns its exit code.
int RunAdmissionCheck(const AdmissionOptions& options);

}  // namespace reprofarm
