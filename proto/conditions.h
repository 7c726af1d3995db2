// Combines the GPU conditions (clocks, temperature, errors) that were seen in several tasks.
#pragma once

#include "proto/task.pb.h"

namespace reprofarm {

// Makes `all` cover `more` too: the lowest clocks, the highest temperature, and all errors and
// reasons.
void MergeConditions(v1::Conditions& all, const v1::Conditions& more);

// Whether the card itself reported something that is a finding.
bool ReportsAFault(const v1::Conditions& conditions);

// Adds the strings of `more` to `all`, and leaves `all` sorted and free of duplicates.
void AddDistinct(google::protobuf::RepeatedPtrField<std::string>& all,
                 const google::protobuf::RepeatedPtrField<std::string>& more);

}  // namespace reprofarm
