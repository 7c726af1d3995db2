// Lists what a command wrote, as tensors and whole files.
#pragma once

#include <cstdint>
#include <vector>

#include "base/progress.h"
#include "base/system/files.h"
#include "proto/probe.pb.h"

namespace reprofarm {

struct OutputSlice {
  v1::Output output;  // Its digest is not set yet.
  Path file;
  int64_t offset = 0;
  int64_t bytes = 0;
};

// Returns the outputs, sorted by name. Throws ErrorKind::kBadInput for a link, a special or damaged
// file, too many outputs, or no bytes at all. No process may be writing to the folder.
std::vector<OutputSlice> ListOutputs(const Path& folder);

// Whether the output holds a NaN. Always false for a file that is not a tensor or an array.
bool HoldsNan(const OutputSlice& slice, const Progress& progress);

}  // namespace reprofarm
