// Fire drills: faults that an agent injects into its own real work, to show that the farm sees
// them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/backend.h"

namespace reprofarm {

class Drill {
 public:
  static const std::vector<std::string>& Names();

  // One of Names(), or empty for no drill.
  explicit Drill(std::string name = "");

  // Call it before each checked execution. It may never return.
  void BeginExecution();
  // Call it on each output of the execution, while that is still on the device.
  void Corrupt(Backend& backend, const Matrix& output) const;
  // In place of that, for a product that checks itself: the flip is then made in an accumulator.
  SelfCheck Corrupt(SelfCheck check) const;

 private:
  std::string name_;
  int64_t executions_ = 0;
  bool corrupting_ = false;
};

}  // namespace reprofarm
