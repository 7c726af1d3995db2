// Groups a run's symptoms by their cause. Each cause becomes one finding.
#pragma once

#include <vector>

#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// The symptoms of one cause. The first is of the most telling kind, and among those the cheapest to
// run again.
using Cause = std::vector<const Symptom*>;

// The order of the causes does not depend on the order of the symptoms.
std::vector<Cause> GroupByCause(const v1::Suite& suite, const std::vector<Symptom>& symptoms);

}  // namespace reprofarm
