// Timestamped lines on stderr, for the services. Safe from any thread.
#pragma once

#include <string_view>

#include "base/text.h"

namespace reprofarm {

enum class Severity { kInfo, kWarning };

// Lines start with `name`, and those below `least` are dropped. Call it before any thread starts.
void SetUpLog(std::string_view name, Severity least);

void WriteLog(Severity severity, std::string_view line);

template <typename... Parts>
void LogInfo(const Parts&... parts) {
  WriteLog(Severity::kInfo, Cat(parts...));
}

template <typename... Parts>
void LogWarning(const Parts&... parts) {
  WriteLog(Severity::kWarning, Cat(parts...));
}

}  // namespace reprofarm
