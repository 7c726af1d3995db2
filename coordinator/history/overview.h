#pragma once

#include "coordinator/store/store.h"

namespace reprofarm {

// Its findings are without their sides and explanations.
v1::Overview BuildOverview(Store& store, Time now);

}  // namespace reprofarm
