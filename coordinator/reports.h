// From what is stored to what users see.
#pragma once

#include "coordinator/store/store.h"

namespace reprofarm {

v1::Device DescribeDevice(const StoredDevice& stored, Time now);

// Judges the run's evidence as it is now. The report lacks `run`.
v1::Report BuildReport(Store& store, int64_t run, Time now);

}  // namespace reprofarm
