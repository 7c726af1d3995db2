// From what is stored to what users see.
#pragma once

#include "coordinator/store/store.h"
#include "coordinator/verdict/judge.h"

namespace reprofarm {

v1::Device DescribeDevice(const StoredDevice& stored, Time now);

v1::DeviceList ListDevices(Store& store, const v1::ListDevicesRequest& request, Time now);

// Judges the run's evidence as it is now. The report lacks only `run`.
Judgement BuildReport(Store& store, int64_t run, Time now);

}  // namespace reprofarm
