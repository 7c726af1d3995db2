// Which timings can be compared, and which devices are slow.
#pragma once

#include <optional>
#include <vector>

#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// The fastest execution, unless there was a problem or the timing is marked.
std::optional<double> ComparableMicroseconds(const v1::Outcome& outcome);

// What must be equal, beside the device's model, for two timings to be compared.
std::string TimingLimits(const v1::Outcome& outcome);

// A device is slow if it is far behind its peers, or its own past, in most cases that can show it.
std::vector<Symptom> FindSlowDevices(const Evidence& evidence,
                                     const std::vector<CaseResults>& cases);

}  // namespace reprofarm
