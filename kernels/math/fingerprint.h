// Row fingerprints. A row's fingerprint is the sum of its elements' terms modulo 2^64. Any order
// gives the same sum, and as Mix is a bijection, any change to one element changes the sum.
#pragma once

#include <cstdint>

#include "kernels/math/scalar.h"

namespace reprofarm {

REPROFARM_HOST_DEVICE uint64_t FingerprintTerm(int64_t column, float value) {
  return Mix((static_cast<uint64_t>(column) << 32) | BitsOf(value));
}

}  // namespace reprofarm
