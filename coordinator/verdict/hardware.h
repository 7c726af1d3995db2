// What a run shows about the devices' own parts: the faults that cards reported, and how far the
// screens and the sweeps reached.
#pragma once

#include <vector>

#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// One symptom for each device and case in which the card itself reported a fault.
std::vector<Symptom> FindCardReports(const std::vector<CaseResults>& cases);

// Sets the coverage's `reach`, and adds to its `limited`. The cases have been examined.
void DescribeReach(const Evidence& evidence, const std::vector<CaseResults>& cases,
                   v1::Coverage& coverage);

// Where the device's screens or sweeps of this case found it wrong.
v1::Locations LocationsOf(const DeviceResults& results);

}  // namespace reprofarm
