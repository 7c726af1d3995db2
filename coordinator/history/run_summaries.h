// Cases and devices over the runs that have ended.
#pragma once

#include <string>
#include <vector>

#include "coordinator/store/store.h"

namespace reprofarm {

// Sums up each case and each device of a run that has ended, in place of any earlier summary.
void WriteHistory(Store& store, const v1::Run& run, const Evidence& evidence,
                  const v1::Report& report);

// These give the newest first.
std::vector<v1::DeviceRun> DeviceHistory(Store& store, int64_t device, RunRange range);
// The runs in which the device gave a result for the case, unless they have been pruned.
std::vector<v1::DeviceCaseRun> DeviceCaseHistory(Store& store, int64_t device,
                                                 const Digest& case_id, RunRange range);

// What changed on the finding's devices between their previous runs and the finding's first run. If
// it blames nobody, the devices are those of its sides.
std::vector<v1::EnvironmentChange> ChangesAtFirstSight(Store& store, const v1::Finding& finding);

}  // namespace reprofarm
