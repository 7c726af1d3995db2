// The JSON files in a checkpoint's folder.
#pragma once

#include <cstdint>

#include "base/json_reader.h"

namespace reprofarm {

// Of config.json and generation_config.json. JsonValue's own limit serves for the others.
inline constexpr int64_t kMaxConfigBytes = int64_t{4} << 20;

// Refuses a pipe, which would keep an agent waiting for ever.
inline JsonValue ReadModelJson(const Path& path, int64_t limit = INT64_MAX) {
  if (InputFile(path).size() > limit) {
    throw BadInput(path.string(), ": is larger than the limit of ", limit, " bytes");
  }
  return JsonValue::Read(path);
}

}  // namespace reprofarm
