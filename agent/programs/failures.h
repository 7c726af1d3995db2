// Tells a program's own failure from one that its node caused, for which no device is blamed.
#pragma once

#include <span>
#include <string>

#include "base/system/process.h"
#include "proto/task.pb.h"

namespace reprofarm {

// Returns the kind and reason of a program's failure. `log` is the end of what it printed.
v1::Problem ClassifyExit(const ExitStatus& status, std::span<const std::string> log);

// Whether `folder` is out of space, inodes or quota.
bool IsDiskFull(const Path& folder);

}  // namespace reprofarm
