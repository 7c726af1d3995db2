// Records a GPU's clocks, temperature, errors and throttling during one task.
#pragma once

#include <memory>
#include <optional>

#include "base/system/process.h"
#include "kernels/vendor/nvml.h"
#include "proto/task.pb.h"

namespace reprofarm {

class CardMonitor {
 public:
  // With no card, it records nothing. A MIG slice always counts as shared.
  CardMonitor(std::shared_ptr<NvidiaCard> card, bool is_slice, int64_t own_processes);

  // Call it straight after each piece of work. It reads the card a few times a second at most.
  void Sample();
  // Whether another process is on the device now.
  bool SeesOthers();
  // Sets the outcome's conditions, and the marks of its timing. After a failed task, it gives up if
  // the driver does not answer in a few seconds.
  void Finish(v1::Outcome& outcome);

 private:
  void Read();
  v1::Conditions ReadLast();
  bool HasOthers(const CardReading& reading) const;

  std::shared_ptr<NvidiaCard> card_;
  bool is_slice_;
  int64_t own_processes_;
  CardReading last_;
  SteadyClock::time_point start_ = SteadyClock::now();
  SteadyClock::time_point next_sample_;
  v1::Conditions conditions_;
};

}  // namespace reprofarm
