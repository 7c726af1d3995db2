// Turns two sides' outputs of a command into an explanation. The functions are pure.
#pragma once

#include <string>

#include "proto/diagnosis.pb.h"

namespace reprofarm {

// If a side lacks the first output that differs, or has it in another type or shape, this names it
// in the explanation and returns a sentence that says so. Otherwise it returns "".
std::string DescribeShapeMismatch(internal::Diagnosis& diagnosis);

// Fills in the elements in which the sides' pieces differ. Returns whether there are any.
bool DescribeOutputDifferences(internal::Diagnosis& diagnosis);

}  // namespace reprofarm
