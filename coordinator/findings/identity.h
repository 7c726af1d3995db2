// Recognises which of a run's findings continue earlier ones.
#pragma once

#include <vector>

#include "coordinator/verdict/evidence.h"

namespace reprofarm {

// Gives each finding the id and the age of the earlier one that it continues, and that one's waiver
// if it covers it. The others get new ids.
void JoinEarlierFindings(const Evidence& evidence, std::vector<v1::Finding>& findings);

}  // namespace reprofarm
