// What a command wrote, as tensors and whole files.
#pragma once

#include <cstdint>
#include <vector>

#include "base/progress.h"
#include "base/system/files.h"
#include "proto/probe.pb.h"

namespace reprofarm {

struct OutputSlice {
  v1::Output output;  // With no digest yet.
  Path file;
  int64_t offset = 0;
  int64_t bytes = 0;
};

// By name. Throws ErrorKind::kBadInput for a link, a special or a damaged file, for too many, and
// if there is no byte at all. Nothing may be writing there.
std::vector<OutputSlice> ListOutputs(const Path& folder);

// False for a file that is no tensor or array, whatever its bytes are.
bool HoldsNan(const OutputSlice& slice, const Progress& progress);

}  // namespace reprofarm
