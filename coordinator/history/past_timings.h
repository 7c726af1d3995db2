// Each device's last few comparable timings, against which it can be found slow.
#pragma once

#include "coordinator/store/store.h"

namespace reprofarm {

// Sets each CaseWork::past_microseconds: the median of earlier runs under the same limits.
void RecallTimings(Store& store, Evidence& evidence);
// Adds the run's timings to those of its devices. Call it once for each run.
void RememberTimings(Store& store, const Evidence& evidence);

}  // namespace reprofarm
