// Approving a run's digests or another farm's as baselines, and undoing that.
#pragma once

#include "coordinator/store/store.h"

namespace reprofarm {

// Also closes the run's finding of a regression, if all its cases are approved.
v1::Approval ApproveRun(Store& store, const v1::ApprovalRequest& request, Time now);
v1::Approval ImportBaselines(Store& store, const v1::ImportBaselinesRequest& request, Time now);
v1::Approval UndoApproval(Store& store, const v1::ApprovalRequest& request, Time now);

}  // namespace reprofarm
