// What operators ask and decide about findings.
#pragma once

#include <string>

#include "coordinator/store/store.h"

namespace reprofarm {

v1::FindingList ListFindings(Store& store, const v1::ListFindingsRequest& request);

// These throw ErrorKind::kNotFound. The first two also find an open run's unannounced findings.
v1::Finding GetFinding(Store& store, const std::string& id, Time now);
v1::Bundle GetBundle(Store& store, const std::string& id, Time now);
v1::Finding WaiveFinding(Store& store, const v1::FindingRequest& request, Time now);
v1::Finding CloseFinding(Store& store, const v1::FindingRequest& request, Time now);

void EndExpiredWaivers(Store& store, Time now);

// Before a device returns to service, this clears each proved fault of its card whose soak it has
// passed. Throws ErrorKind::kBadInput if one is left, unless the change is forced.
void ClearForReturn(Store& store, const StoredDevice& device, const v1::DeviceChange& change);

}  // namespace reprofarm
