// What retiring a device does to the findings about it. They close, as nothing can be done about
// them, and they open again if its card ever comes back.
#pragma once

#include <string>

#include "coordinator/store/store.h"

namespace reprofarm {

// Clears the suspects that are retired. A proof holds against a whole card, so it stays until all
// of the card's MIG slices are retired.
void ClearRetiredSuspects(Store& store, Time now);

bool WasClosedByRetiring(const v1::Finding& finding);

// Undoes ClearRetiredSuspects for a card. Call it before a device of the card enrols or leaves its
// retirement.
void RecallRetiredSuspects(Store& store, const std::string& card);

}  // namespace reprofarm
