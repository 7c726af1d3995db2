// The JSON file in which farms share their baselines.
#pragma once

#include "base/system/files.h"
#include "proto/farm.pb.h"

namespace reprofarm {

// These throw ErrorKind::kBadInput.
void WriteBaselines(const Path& path, const v1::BaselineList& list);
v1::BaselineList ReadBaselines(const Path& path);

}  // namespace reprofarm
