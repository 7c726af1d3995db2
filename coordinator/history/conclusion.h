// Passes what a run has shown on to the list of findings, the history and the webhooks, and gives a
// run that has ended its report. It is used inside the writer's transactions.
#pragma once

#include <string>
#include <vector>

#include "coordinator/store/store.h"
#include "coordinator/verdict/judge.h"

namespace reprofarm {

// Announces those findings of an open run that are confirmed. `is_settled` means that no connected
// device has work left, which confirms every finding that is not about speed.
void AnnounceSoFar(Store& store, int64_t run, const std::vector<StoredFinding>& findings,
                   bool is_settled, Time now);

v1::Verdict Conclude(Store& store, int64_t run, Time now);

// Judges an ended run after a late result or a new proof. That can make it fail, but never pass.
void JudgeAgain(Store& store, int64_t run, Time now);

// Ends a run that cannot be judged, if it is open, and leaves it a report that is no pass.
void GiveUp(Store& store, int64_t run, const std::string& reason, Time now);

}  // namespace reprofarm
