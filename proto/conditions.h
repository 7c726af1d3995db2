#pragma once

#include "proto/task.pb.h"

namespace reprofarm {

// Makes `all` cover `more` too: the lowest clocks, the highest temperature, and all errors and
// reasons.
void Widen(v1::Conditions& all, const v1::Conditions& more);

// Adds those of `more` that `all` lacks, and keeps them in order.
void AddDistinct(google::protobuf::RepeatedPtrField<std::string>& all,
                 const google::protobuf::RepeatedPtrField<std::string>& more);

}  // namespace reprofarm
