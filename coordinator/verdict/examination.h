// Looks through every case of a run for symptoms.
#pragma once

#include <vector>

#include "coordinator/findings/open_faults.h"
#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// Finds the symptoms of every case, other than slowness and frequent crashes, and sets the
// consensus of each case and group.
std::vector<Symptom> Examine(const Evidence& evidence, const std::vector<OpenFault>& open_faults,
                             std::vector<CaseResults>& cases);

// Sets the symptom's scope from its case, and puts the scope before each of its subjects.
void SetScope(const v1::Case& spec, Symptom& symptom);

}  // namespace reprofarm
