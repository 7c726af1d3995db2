#pragma once

#include <vector>

#include "coordinator/verdict/open_faults.h"
#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// Finds the symptoms of every case, other than slowness and frequent crashes, and sets what stands
// in each file.
std::vector<Symptom> Examine(const Evidence& evidence, const std::vector<OpenFault>& open_faults,
                             std::vector<CaseResults>& files);

// Gives the symptom the scope of its case.
void Confine(const v1::Case& spec, Symptom& symptom);

}  // namespace reprofarm
