// An agent's own config file, which lists the programs that it may run.
#pragma once

#include <string>

#include "base/system/files.h"

namespace reprofarm {

// Returns the programs in the form of WorkerOptions::programs. Throws ErrorKind::kBadInput with the
// file and the line.
std::string ReadAgentConfig(const Path& path);

}  // namespace reprofarm
