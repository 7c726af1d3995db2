// Compares the groups of a command that has a tolerance. Inside a group the bits must be equal.
#pragma once

#include <vector>

#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// Adds a symptom for each two groups whose answers lie too far apart, and sets each group's
// `within_tolerance`, and the case's `lacks_values`. The groups have their consensus. The caller
// sets the symptoms' case and scope.
void CompareByTolerance(const Evidence& evidence, CaseResults& case_results,
                        std::vector<Symptom>& symptoms);

}  // namespace reprofarm
