// NumPy's .npy format.
#pragma once

#include <optional>
#include <string>

#include "model/checkpoint/safetensors.h"

namespace reprofarm {

// None for an array of anything but little-endian floats, integers or booleans. One in Fortran
// order is given as its transpose, with the name ".T"; others have no name. Throws
// ErrorKind::kBadInput for a damaged file.
std::optional<StoredTensor> ReadNpy(const InputFile& file);

// Where a file's numbers begin, and how to read them.
struct StoredNumbers {
  std::string type;  // As HoldsNan names it.
  int64_t offset = 0;
  bool is_big_endian = false;
};

// For the complex and the big-endian floats, which ReadNpy passes over. None for any other array.
std::optional<StoredNumbers> FindOtherNpyFloats(const InputFile& file);

}  // namespace reprofarm
