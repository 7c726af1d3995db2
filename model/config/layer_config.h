// Reads what each layer of a decoder is made of.
#pragma once

#include "model/config/config.h"
#include "model/config/settings.h"

namespace reprofarm {

// Throws ErrorKind::kBadInput unless attention can have these heads. `holder` is blamed.
void CheckHeads(const Heads& heads, const JsonValue& holder);

// Sets `by_layer`, `ropes` and the settings of delta layers, in a config that has all the rest.
void ReadLayers(const ModelSettings& settings, ModelConfig& config);

}  // namespace reprofarm
