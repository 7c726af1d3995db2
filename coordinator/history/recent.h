// A suite's `within`: earlier results that stand in for those that a device cannot give now.
#pragma once

#include "coordinator/store/store.h"

namespace reprofarm {

// Adds the earlier results that qualify to the evidence, where they are compared like any other.
// docs/suites.md says which qualify.
void CarryRecentResults(Store& store, Evidence& evidence);

}  // namespace reprofarm
