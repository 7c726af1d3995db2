// Records a GPU's clocks, temperature, errors and throttling during one task.
#pragma once

#include <optional>

#include "base/system/process.h"
#include "kernels/vendor/nvml.h"
#include "proto/task.pb.h"

namespace reprofarm {

class CardMonitor {
 public:
  // With no card, it records nothing. A MIG slice always counts as shared.
  CardMonitor(const NvidiaCard* card, bool is_slice, int64_t own_processes);

  // Call it straight after each piece of work. It reads the card a few times a second at most.
  void Sample();
  // Sets the outcome's conditions, and the marks of its timing.
  void Finish(v1::Outcome& outcome);

 private:
  void Read();

  const NvidiaCard* card_;
  bool is_slice_;
  int64_t own_processes_;
  CardReading last_;
  SteadyClock::time_point next_sample_;
  v1::Conditions conditions_;
};

}  // namespace reprofarm
