// The blocks that a layer is made of. Each adds its output to the residual stream, with the weights
// that the runner has entered. docs/decoder.md defines them.
#pragma once

#include "model/engine/blocks/pass_runner.h"

namespace reprofarm {

void AddAttention(PassRunner& pass, const AttentionConfig& attention);
void AddGatedDelta(PassRunner& pass);
// A dense block, experts, or both.
void AddFeedForward(PassRunner& pass, const LayerConfig& layer);
void AddLayerEmbedding(PassRunner& pass);

}  // namespace reprofarm
