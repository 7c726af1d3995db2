// Compares the results of two runs, for `reprofarm compare`.
#pragma once

#include "coordinator/verdict/evidence.h"
#include "proto/comparison.pb.h"

namespace reprofarm {

struct ComparedRun {
  Evidence evidence;
  v1::Verdict verdict = v1::VERDICT_INCOMPLETE;  // The verdict of its report.
};

// Compares each device's results in the second run with its own in the first. A pure function.
v1::Comparison Compare(const ComparedRun& first, const ComparedRun& second);

}  // namespace reprofarm
