#pragma once

#include "coordinator/store/database.h"

namespace reprofarm {

// Works out from what format 1 stored what format 2 adds: the proofs, each finding's suspects, and
// what each waiver was given for.
void ConvertToFormat2(Database& database);

}  // namespace reprofarm
