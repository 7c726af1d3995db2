// The callback through which long work reports its progress.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace reprofarm {

// `done` and `total` are in a unit that the work chooses.
using Progress = std::function<void(std::string_view activity, int64_t done, int64_t total)>;

inline void NoProgress(std::string_view /*activity*/, int64_t /*done*/, int64_t /*total*/) {}

}  // namespace reprofarm
