// Reads NumPy's .npy format.
#pragma once

#include <optional>
#include <string>

#include "model/checkpoint/safetensors.h"

namespace reprofarm {

// Describes the file's array, or returns nothing unless it holds little-endian floats, integers or
// booleans. An array in Fortran order is described as its transpose, with the name ".T"; others
// have no name. Throws ErrorKind::kBadInput for a damaged file.
std::optional<StoredTensor> ReadNpy(const InputFile& file);

// Where a file's numbers begin, and how to read them.
struct StoredNumbers {
  std::string type;  // As HoldsNan names it.
  int64_t offset = 0;
  bool is_big_endian = false;
};

// Describes an array of complex or big-endian floats, which ReadNpy skips. Else returns nothing.
std::optional<StoredNumbers> FindOtherNpyFloats(const InputFile& file);

}  // namespace reprofarm
