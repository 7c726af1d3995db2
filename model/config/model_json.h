// Reads the JSON files in a checkpoint's folder.
#pragma once

#include <cstdint>

#include "base/json_reader.h"

namespace reprofarm {

// The size limit for config.json and generation_config.json. Other files have JsonValue's own.
inline constexpr int64_t kMaxConfigBytes = int64_t{4} << 20;

// Opening the path as an InputFile first refuses a pipe, which would block an agent forever.
inline JsonValue ReadModelJson(const Path& path, int64_t limit = INT64_MAX) {
  if (InputFile(path).size() > limit) {
    throw BadInput(path.string(), ": is larger than the limit of ", limit, " bytes");
  }
  return JsonValue::Read(path);
}

}  // namespace reprofarm
