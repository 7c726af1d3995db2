#pragma once

#include <chrono>
#include <functional>

#include "base/format.h"

namespace reprofarm {

// The coordinator's own wall clock decides every deadline; no agent's does.
using Time = std::chrono::time_point<std::chrono::system_clock, Duration>;
using Clock = std::function<Time()>;

inline Time WallClock() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

}  // namespace reprofarm
