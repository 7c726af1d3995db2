// From two sightings of a command to an explanation. These are pure functions.
#pragma once

#include <string>

#include "proto/diagnosis.pb.h"

namespace reprofarm {

// If a side lacks the first output that differs, or has it in another type or shape, names it in
// the explanation and says so. Else empty.
std::string DescribeMisfit(internal::Diagnosis& diagnosis);

// Fills in the elements in which the sides' pieces differ. Returns whether there are any.
bool DescribeOutputDifferences(internal::Diagnosis& diagnosis);

}  // namespace reprofarm
