#include "model/engine/workspace.h"

#include <algorithm>
#include <cstddef>

namespace reprofarm {
namespace {

// The widest row that any block puts into each of a workspace's shared arrays.
struct SharedWidths {
  explicit SharedWidths(const ModelConfig& config) {
    const ExpertsConfig& experts = config.experts;
    const DeltaHeads& delta = config.delta_heads;
    Widen(config.UpColumns(experts.per_token * experts.width), experts.per_token * experts.width,
          experts.per_token * config.hidden);
    Widen(delta.Columns(), delta.ValueColumns(), delta.ValueColumns());
    Widen(config.layer_embedding, config.layer_embedding, config.layer_embedding);
    for (const LayerConfig& layer : config.by_layer) {
      Widen(config.UpColumns(layer.feed_forward), layer.feed_forward, 0);
      if (!layer.attention) continue;
      const int64_t queries = layer.attention->heads.queries * layer.attention->heads.size;
      Widen(layer.attention->Columns(), queries, config.family.gates_attention ? queries : 0);
    }
  }

  void Widen(int64_t to_projected, int64_t to_mixed, int64_t to_side) {
    projected = std::max(projected, to_projected);
    mixed = std::max(mixed, to_mixed);
    side = std::max(side, to_side);
  }

  int64_t projected = 0;
  int64_t mixed = 0;
  int64_t side = 0;
};

}  // namespace

Workspace::Workspace(const DeviceModel& model, const DecoderCapacity& capacity, void* buffer)
    : divider(buffer), sequences(model, capacity, divider) {
  const ModelConfig& config = model.config();
  const auto take_rows = [&](int64_t width) { return divider.Take<float>(capacity.rows * width); };
  tokens = divider.Take<int32_t>(capacity.rows);
  logit_rows = divider.Take<int32_t>(capacity.logit_rows);

  hidden = take_rows(config.hidden);
  normalized = take_rows(config.hidden);
  branch = take_rows(config.hidden);
  if (config.by_layer.back().HasBothBlocks()) dense_branch = take_rows(config.hidden);
  if (config.layer_embedding > 0) embedded = take_rows(config.hidden);

  const SharedWidths widths(config);
  projected = take_rows(widths.projected);
  mixed = take_rows(widths.mixed);
  side = take_rows(widths.side);
  small = take_rows(std::max(config.experts.count, 2 * config.delta_heads.values));
  choices = take_rows(2 * config.experts.per_token);
  convolved = take_rows(config.delta_heads.Columns());

  unit_gains = divider.Take<float>(kMaxHeadSize);
  delta_gains = divider.Take<float>(kMaxDeltaKeySize);
  logits = divider.TakeMatrix(capacity.logit_rows, config.vocabulary);
  scratch = divider.Take<std::byte>(model.ScratchBytes(capacity.rows, capacity.logit_rows));
  bytes = divider.used();
}

}  // namespace reprofarm
