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

// The name of the first of `record`'s digests that differs between the two sightings, if the
// program can be asked what lies behind it. Else it is empty.
std::string FindDigestToOpen(const internal::Diagnosis& diagnosis);

// Call it after DescribeOutputDifferences. If that output is the result of an operator, this names
// the operator, and says whether its inputs differed. Returns the explanation's summary.
std::string DescribeOperator(internal::Diagnosis& diagnosis);

}  // namespace reprofarm
