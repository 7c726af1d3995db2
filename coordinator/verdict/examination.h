#pragma once

#include <vector>

#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// Finds the symptoms of every case, other than slowness, and sets what stands in each file.
std::vector<Symptom> Examine(const Evidence& evidence, std::vector<CaseFile>& files);

}  // namespace reprofarm
