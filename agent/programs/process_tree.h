// Another program, with every process that it starts.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/system/process.h"

namespace reprofarm {

// The calling process adopts the orphans, so it must have no other children. All are killed when
// this goes, even those that began a session of their own.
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

  // Their standard output and error.
  int log() const { return log_.get(); }
  // Collects those that have ended. Returns whether any is left.
  bool Reap();
  // Of the first process, once it has ended. There is one whenever Reap has returned false.
  const std::optional<ExitStatus>& status() const { return status_; }

 private:
  Descriptor log_;
  pid_t first_ = 0;
  std::optional<ExitStatus> status_;
};

}  // namespace reprofarm
