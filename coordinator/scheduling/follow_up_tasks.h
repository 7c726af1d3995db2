// Adds the tasks that follow a finding up: each mismatch is rerun, and then traced to its first
// differing operation. It is used inside the writer's transactions.
#pragma once

#include <vector>

#include "coordinator/store/store.h"
#include "coordinator/verdict/follow_ups.h"

namespace reprofarm {

// The number of checked executions in a rerun that confirms a mismatch.
inline constexpr int kConfirmations = 4;

// Returns whether there was anything new to do.
bool ScheduleFollowUps(Store& store, const StoredRun& run, const std::vector<FollowUp>& follow_ups);

// Passes a probe's final outcome to its diagnosis, and adds the next probes.
void ContinueWithProbe(Store& store, const StoredRun& run, const StoredTask& task,
                       const v1::Outcome& outcome);

}  // namespace reprofarm
