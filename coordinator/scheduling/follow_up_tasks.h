// Follows a run's findings up: it has mismatches run again, and narrows them down. It is used
// inside the writer's transactions.
#pragma once

#include <vector>

#include "coordinator/store/store.h"
#include "coordinator/verdict/follow_ups.h"

namespace reprofarm {

// The checked executions of a confirmation.
inline constexpr int kConfirmations = 4;

// Returns whether there was anything new to do.
bool ScheduleFollowUps(Store& store, const StoredRun& run, const std::vector<FollowUp>& follow_ups);

// Takes a probe's last outcome, and adds the next probes.
void ContinueWithProbe(Store& store, const StoredRun& run, const StoredTask& task,
                       const v1::Outcome& outcome);

}  // namespace reprofarm
