#pragma once

#include "coordinator/verdict/evidence.h"
#include "proto/comparison.pb.h"

namespace reprofarm {

struct ComparedRun {
  Evidence evidence;
  v1::Verdict verdict = v1::VERDICT_INCOMPLETE;  // Of its report.
};

// Sets each device's results in the second run beside its own in the first. A pure function.
v1::Comparison Compare(const ComparedRun& first, const ComparedRun& second);

}  // namespace reprofarm
