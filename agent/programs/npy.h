// NumPy's .npy format.
#pragma once

#include <optional>

#include "agent/model/safetensors.h"

namespace reprofarm {

// None for an array of anything but little-endian floats, integers or booleans. One in Fortran
// order is given as its transpose, with the name ".T"; others have no name. Throws
// ErrorKind::kBadInput for a damaged file.
std::optional<StoredTensor> ReadNpy(const InputFile& file);

}  // namespace reprofarm
