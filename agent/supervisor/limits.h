// What an agent expects of its device, unless its flags say otherwise.
#pragma once

#include "base/format/quantities.h"
#include "proto/worker.pb.h"

namespace reprofarm {

// In multiply-adds; 0 for no cap.
double DefaultCostCap(const internal::OpenedDevice& device);

// Far longer than any working device takes, since a task that is cut off counts against it.
Duration DefaultTaskLimit(const v1::Task& task, bool is_gpu);

}  // namespace reprofarm
