// Sampling as docs/sampling.md states it, with a sort: what every other back end must equal.
// device_operations.h describes both operations. The caller provides a DefaultFloatEnvironment.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/math/sampling.h"

namespace reprofarm::reference {

int32_t Sample(std::span<const float> row, const Draw& draw);
float LogProbability(std::span<const float> row, int32_t token);

}  // namespace reprofarm::reference
