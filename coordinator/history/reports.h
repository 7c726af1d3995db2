// Builds reports and lists of devices from what is stored.
#pragma once

#include "coordinator/store/store.h"
#include "coordinator/verdict/judge.h"

namespace reprofarm {

v1::Device DescribeDevice(const StoredDevice& stored, Time now);

v1::DeviceList ListDevices(Store& store, const v1::ListDevicesRequest& request, Time now);

// Loads the run's evidence, and adds the carried-over results and the timings of earlier runs.
Evidence GatherEvidence(Store& store, int64_t run, Time now);

// Adds to a command's finding which of its outputs differ.
void CompareOutputs(Store& store, v1::Finding& finding);

// Judges the evidence, and fills in all of the report but `run`.
Judgement BuildReport(Store& store, const Evidence& evidence);

v1::Totals TotalsOf(const v1::Report& report);

}  // namespace reprofarm
