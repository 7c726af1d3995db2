// Runs another program, and tracks every process that it starts.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/system/process.h"

namespace reprofarm {

// The calling process adopts the program's orphans, so it must have no other children. The
// destructor kills them all, even those that called setsid.
class ProcessTree {
 public:
  struct Options {
    std::vector<std::string> argv;                 // The first is looked for in the PATH.
    std::map<std::string, std::string> variables;  // Set in this process, and inherited.
    Path folder;
  };

  // Throws if it cannot be started.
  explicit ProcessTree(Options options);
  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;
  ~ProcessTree();

  // The pipe that carries their standard output and error.
  int log() const { return log_.get(); }
  // Reaps the processes that have ended. Returns whether any is still running.
  bool Reap();
  // The first process's exit status, once it has ended. It is set whenever Reap has returned false.
  const std::optional<ExitStatus>& status() const { return status_; }

 private:
  Descriptor log_;
  pid_t first_ = 0;
  std::optional<ExitStatus> status_;
};

}  // namespace reprofarm
