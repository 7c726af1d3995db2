// Tells a program's own failure from what its node did to it, for which nobody is blamed.
#pragma once

#include <span>
#include <string>

#include "base/system/process.h"
#include "proto/task.pb.h"

namespace reprofarm {

// The kind and the reason, for a program that did not succeed. `log` is the end of what it printed.
v1::Problem ClassifyExit(const ExitStatus& status, std::span<const std::string> log);

// Whether a program can write no more there, for want of space, of inodes or of quota.
bool IsDiskFull(const Path& folder);

}  // namespace reprofarm
