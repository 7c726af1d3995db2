// Finds the versions and settings, among those that a command noted, that its bits follow.
#pragma once

#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// Names each setting that no device of the finding's first side shares with one of its second, in
// the finding's `settings` and in its summary.
void NameSettings(const Symptom& symptom, v1::Finding& finding);

}  // namespace reprofarm
