// The default limits on an agent's tasks, which its flags can override.
#pragma once

#include "base/format/quantities.h"
#include "proto/worker.pb.h"

namespace reprofarm {

// The most multiply-adds of a case on this device, or 0 for no cap.
double DefaultCostCap(const internal::OpenedDevice& device);

// The time limit is far longer than a working device needs, since a timeout counts against it.
Duration DefaultTaskLimit(const v1::Task& task, bool is_gpu);

}  // namespace reprofarm
