// Reads the RoPE settings of a config.json.
#pragma once

#include <cstdint>

#include "model/config/config.h"
#include "model/config/settings.h"

namespace reprofarm {

// Returns those of a layer with a window, or without. `positions` is max_position_embeddings.
RopeConfig ParseRope(const ModelSettings& settings, bool has_window, int64_t head_size,
                     int64_t positions);

// The most positions that a sequence may have, given max_position_embeddings.
int64_t ScaledPositions(const RopeSettings& rope, int64_t positions);

}  // namespace reprofarm
