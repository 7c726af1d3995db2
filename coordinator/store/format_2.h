// The part of the migration from database format 1 to 2 that SQL cannot do.
#pragma once

#include "coordinator/store/database.h"

namespace reprofarm {

// Derives what format 2 adds from what format 1 stored: the proofs, each finding's suspects, and
// what each waiver was given for.
void ConvertToFormat2(Database& database);

}  // namespace reprofarm
