// Turns two sides' values of one operation into an explanation and a ruling, in pure functions.
#pragma once

#include "proto/diagnosis.pb.h"
#include "proto/finding.pb.h"

namespace reprofarm {

// Fills in the explanation with where the two sides' values differ.
void DescribeDifferences(const v1::Case& spec, internal::Diagnosis& diagnosis);

// Calls DescribeDifferences, and recomputes the first elements from the sides' records, if those
// agree. The sides change places if the peer alone is wrong.
void RecomputeAndRule(const v1::Case& spec, internal::Diagnosis& diagnosis);

}  // namespace reprofarm
