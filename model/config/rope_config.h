// Reads a model's RoPE settings from its config.json.
#pragma once

#include <cstdint>

#include "base/json_reader.h"
#include "kernels/rope_table.h"

namespace reprofarm {

// Reads the RoPE keys of a config.json whose max_position_embeddings is `positions`.
RopeSettings ParseRope(const JsonValue& config, int64_t positions);

// How many positions the model has with that scaling.
int64_t ScaledPositions(const RopeSettings& rope, int64_t positions);

}  // namespace reprofarm
