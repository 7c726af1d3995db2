// How each suite stands, and the events that announce a change in that.
#pragma once

#include <vector>

#include "coordinator/history/finding_history.h"

namespace reprofarm {

std::vector<v1::SuiteStatus> SuiteStatuses(Store& store, Time now);

void AnnounceFindings(Store& store, const v1::Run& run, const FindingChanges& changes, Time now);

// Updates a suite after its run's report is saved, and announces any change. `former` is the
// verdict that the run had, if it was judged again.
void AnnounceRun(Store& store, const v1::Run& run, const v1::Report& report,
                 const FindingChanges& changes, std::optional<v1::Verdict> former, Time now);

// Announces each run that a suite has missed, once.
void AnnounceOverdue(Store& store, Time now);

}  // namespace reprofarm
