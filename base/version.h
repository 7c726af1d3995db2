// The versions of this build.
#pragma once

#include <string>

namespace reprofarm {

// "0.1.0 (3f2a9c1d4e5b)": the release and the commit.
std::string BuildVersion();

std::string CompilerVersion();

}  // namespace reprofarm
