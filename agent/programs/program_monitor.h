// The program monitor: a process that runs one user's program, and kills all its descendants. It is
// separate from the worker so that it can still do that when the worker has been killed.
#pragma once

#include "base/progress.h"
#include "proto/worker.pb.h"

namespace reprofarm {

// Runs the program under a monitor, and returns once it and all that it started are gone. The
// result holds its log. After a failure it also has a kind, and a reason worded to follow the
// program's name.
v1::Problem RunMonitored(const internal::Launch& launch, const Progress& progress);

// The main function of the monitor process, which RunMonitored starts.
void RunProgramMonitor();

}  // namespace reprofarm
