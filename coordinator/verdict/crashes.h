// Finds devices that finish their tasks, but only after far more crashes than their peers have.
#pragma once

#include <vector>

#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// The built-in cases are counted together, and each command apart.
std::vector<Symptom> FindFrequentCrashes(const Evidence& evidence,
                                         const std::vector<CaseResults>& cases);

}  // namespace reprofarm
