// From two sightings of one operation to an explanation, and a ruling. These are pure functions.
#pragma once

#include "proto/diagnosis.pb.h"
#include "proto/finding.pb.h"

namespace reprofarm {

// Fills in where the sides' sightings differ.
void DescribeDifferences(const v1::Case& spec, internal::Diagnosis& diagnosis);

// Does that too, and computes the first elements again from the sides' records, if those agree. The
// sides change places if the peer alone is wrong.
void Rule(const v1::Case& spec, internal::Diagnosis& diagnosis);

}  // namespace reprofarm
