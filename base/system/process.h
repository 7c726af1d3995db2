// Child processes, stop signals, and waiting for either.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "base/format/quantities.h"
#include "base/system/files.h"

namespace reprofarm {

using SteadyClock = std::chrono::steady_clock;

struct ExitStatus {
  int code = 0;                // If it exited.
  int signal = 0;              // If it was killed.
  bool is_unreadable = false;  // It is gone, and the system did not say how it ended.

  static ExitStatus FromWait(int raw);
  bool Succeeded() const { return code == 0 && signal == 0 && !is_unreadable; }
  std::string Describe() const;
};

// As exec takes them.
std::vector<char*> NullTerminated(std::vector<std::string>& strings);

// Another process of this same binary, even if an upgrade has replaced the file. It is spawned and
// never forked, which neither gRPC, SQLite nor CUDA would survive. It dies with the thread that
// started it, and is killed when this object goes.
class ChildProcess {
 public:
  // The descriptor under which the child finds `channel`.
  static constexpr int kChannelDescriptor = 3;

  explicit ChildProcess(std::vector<std::string> arguments, int channel = -1);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Asks it to stop.
  void Terminate();
  // Ends it at once, and waits a few seconds for it to be gone.
  void Kill();
  // None if it is still running after `timeout`.
  std::optional<ExitStatus> Wait(Duration timeout);

 private:
  pid_t pid_ = 0;
  bool was_killed_ = false;
  std::optional<ExitStatus> status_;
};

// The child's half of ChildProcess. Call it first in main; it does nothing in other processes.
void FollowParent();

// Turns SIGINT and SIGTERM into something to wait for. Create it before any thread starts. The
// signals stay blocked afterwards, so that clean-up runs to its end.
class StopSignal {
 public:
  StopSignal();

  // Readable once a signal has come.
  int descriptor() const { return descriptor_.get(); }
  // Whether a signal came before `timeout` had passed.
  bool Wait(Duration timeout) const;
  bool Raised() const { return Wait(Duration(0)); }

 private:
  Descriptor descriptor_;
};

// Whether one of the descriptors became readable, or was closed, within `timeout`. Negative ones
// are passed over.
bool WaitReadable(std::initializer_list<int> descriptors, Duration timeout);

std::string HostName();

// Lets this process hold as many descriptors as its hard limit allows. Returns that number.
int64_t RaiseDescriptorLimit();

}  // namespace reprofarm
