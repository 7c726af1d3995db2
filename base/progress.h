#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace reprofarm {

// Told how far long work has come. The unit is the work's own.
using Progress = std::function<void(std::string_view activity, int64_t done, int64_t total)>;

inline void NoProgress(std::string_view /*activity*/, int64_t /*done*/, int64_t /*total*/) {}

}  // namespace reprofarm
