// The state of the whole farm: its suites, its open findings and its fleet.
#pragma once

#include "coordinator/store/store.h"

namespace reprofarm {

// The overview's findings lack their sides and explanations.
v1::Overview BuildOverview(Store& store, Time now);

}  // namespace reprofarm
