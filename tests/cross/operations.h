#pragma once

#include <ostream>

#include "kernels/backend.h"

namespace reprofarm {

// Runs each operation on ragged shapes and awkward values, and prints a line for each result. The
// inputs come from integer arithmetic alone, so they are the same on every processor.
void PrintOperations(Backend& backend, std::ostream& out);

}  // namespace reprofarm
