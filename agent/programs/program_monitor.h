// The warden: a process that runs one user's program, and leaves none of its descendants behind.
// It is apart from the worker so that it can still do that when the worker has been killed.
#pragma once

#include "base/progress.h"
#include "proto/worker.pb.h"

namespace reprofarm {

// Returns once the program and all that it started are gone. The problem has its log, and unless
// it succeeded, a kind and a reason to follow its name.
v1::Problem RunMonitored(const internal::Launch& launch, const Progress& progress);

// The warden's half.
void RunProgramMonitor();

}  // namespace reprofarm
