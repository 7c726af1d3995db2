#pragma once

#include "agent/workloads/workload.h"

namespace reprofarm {

// Runs the case as the probe asks, which probe.proto describes.
v1::ProbeResult RunProbe(Backend& backend, Workload& workload, const v1::Task& task, Drill& drill);

}  // namespace reprofarm
