#pragma once

#include "coordinator/verdict/evidence.h"
#include "proto/comparison.pb.h"

namespace reprofarm {

// Sets each device's results in the second run beside its own in the first. A pure function.
v1::Comparison Compare(const Evidence& first, const Evidence& second);

}  // namespace reprofarm
