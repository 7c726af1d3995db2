// From what is stored to what users see.
#pragma once

#include "coordinator/store/store.h"
#include "coordinator/verdict/judge.h"

namespace reprofarm {

v1::Device DescribeDevice(const StoredDevice& stored, Time now);

v1::DeviceList ListDevices(Store& store, const v1::ListDevicesRequest& request, Time now);

// The run's own, as it is now, with what earlier runs add to it.
Evidence GatherEvidence(Store& store, int64_t run, Time now);

// Adds to a command's finding which of its outputs differ.
void CompareOutputs(Store& store, v1::Finding& finding);

// The report lacks only `run`.
Judgement BuildReport(Store& store, const Evidence& evidence);

v1::Totals TotalsOf(const v1::Report& report);

}  // namespace reprofarm
