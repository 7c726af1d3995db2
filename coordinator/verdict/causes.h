#pragma once

#include <vector>

#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// Symptoms that are joined by their subjects. The first is the most telling, and of those the
// cheapest to run again.
using Cause = std::vector<const Symptom*>;

// In an order that does not depend on that of the symptoms.
std::vector<Cause> GroupByCause(const v1::Suite& suite, const std::vector<Symptom>& symptoms);

}  // namespace reprofarm
