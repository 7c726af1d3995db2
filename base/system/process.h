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

// Returns the strings as a null-terminated array of pointers, as exec takes them.
std::vector<char*> NullTerminated(std::vector<std::string>& strings);

// Another process of this same binary, even if an upgrade has replaced the file. It is spawned,
// since gRPC, SQLite and CUDA do not survive a fork. It dies with the thread that started it, and
// the destructor kills it.
class ChildProcess {
 public:
  // The descriptor under which the child finds `channel`.
  static constexpr int kChannelDescriptor = 3;

  explicit ChildProcess(std::vector<std::string> arguments, int channel = -1);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Sends SIGTERM.
  void Terminate();
  // Sends SIGKILL, and waits a few seconds for the process to end.
  void Kill();
  // Returns the exit status, or nothing if the process is still running after `timeout`.
  std::optional<ExitStatus> Wait(Duration timeout);

 private:
  pid_t pid_ = 0;
  bool was_killed_ = false;
  std::optional<ExitStatus> status_;
};

// Makes a ChildProcess die with its parent. Call it first in main; in other processes it is a
// no-op.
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
