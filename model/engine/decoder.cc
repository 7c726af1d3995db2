#include "model/engine/decoder.h"

#include <algorithm>
#include <utility>

#include "model/engine/blocks/blocks.h"

namespace reprofarm {

bool Pass::IsStep() const {
  return logit_rows.size() == tokens.size() &&
         std::ranges::adjacent_find(ids, {}, &TokenId::sequence) == ids.end();
}

Decoder::Decoder(DeviceModel& model, const DecoderCapacity& capacity, Hooks hooks)
    : model_(model),
      backend_(model.backend()),
      config_(model.config()),
      hooks_(std::move(hooks)),
      buffer_(backend_, Workspace(model, capacity, nullptr).bytes),
      space_(model, capacity, buffer_.data()) {
  space_.sequences.Start();
  UploadArray(backend_, std::vector(kMaxHeadSize, 1.0F), space_.unit_gains);
  if (const int64_t size = config_.delta_heads.key_size; size > 0)
    UploadArray(backend_, std::vector(size, 1 / Sqrt(static_cast<float>(size))),
                space_.delta_gains);
}

std::string_view Decoder::LastOperation(const ModelConfig& config) {
  if (config.logit_cap != 0) return "logit_cap";
  return config.logit_scale == 1 ? "logits" : "logit_scale";
}

Matrix Decoder::Forward(const Pass& pass) {
  UploadArray(backend_, pass.tokens, space_.tokens);
  space_.sequences.Place(pass.ids);
  is_step_ = pass.IsStep();
  if (!is_step_) UploadArray(backend_, pass.logit_rows, space_.logit_rows);
  ids_ = pass.ids;
  logit_ids_.clear();
  for (const int32_t row : pass.logit_rows) logit_ids_.push_back(ids_[row]);
  if (is_step_ && CanReplaySteps()) {
    if (recorded_rows_ != ids_.size()) replay_step_ = backend_.Record([this] { Compute(); });
    recorded_rows_ = ids_.size();
    replay_step_();
  } else {
    Compute();
  }
  return space_.logits.Rows(0, std::ssize(logit_ids_));
}

bool Decoder::CanReplaySteps() const {
  return !hooks_.tracer && model_.StreamedLayers() == 0 &&
         (config_.experts.count == 0 || model_.multiplier().RoutesOnDevice());
}

void Decoder::Compute() {
  Poison(backend_, space_.logits.Rows(0, std::ssize(logit_ids_)));
  PassRunner pass(model_, space_, hooks_.tracer, is_step_);
  pass.SetTokens(ids_);
  Embed(pass);
  for (int64_t layer = 0; layer < config_.layers; ++layer) {
    if (hooks_.on_layer) hooks_.on_layer(layer);
    const LayerConfig& own = config_.by_layer[layer];
    pass.Enter(layer, model_.Layer(layer));
    if (own.attention) {
      AddAttention(pass, *own.attention);
    } else {
      AddGatedDelta(pass);
    }
    AddFeedForward(pass, own);
    if (config_.layer_embedding > 0) AddLayerEmbedding(pass);
    pass.Scale("layer_scale", pass.HiddenRows(space_.hidden), pass.weights().layer_scale());
  }
  pass.Enter(TracePoint::kOutsideLayers, model_.outer());
  if (!logit_ids_.empty()) Logits(pass);
}

void Decoder::Embed(PassRunner& pass) const {
  const Weights& weights = model_.outer();
  const Matrix hidden = pass.HiddenRows(space_.hidden);
  const Tensor& table =
      weights.MatrixOf(weights.Has(Part::kEmbedding) ? Part::kEmbedding : Part::kHead);
  pass.Do("embedding", Lookup{table, space_.tokens, hidden});
  pass.Scale("embedding_scale", hidden, config_.embedding_scale);
  if (weights.Has(Part::kPositions)) {
    const Matrix positions = pass.HiddenRows(space_.branch);
    pass.Do("position_embedding",
            Lookup{weights.MatrixOf(Part::kPositions), space_.sequences.positions(), positions});
    pass.Add("embedding_sum", positions, hidden);
  }
  if (space_.embedded == nullptr) return;
  const Elementwise copy{
      .kind = Elementwise::Kind::kScale, .out = pass.HiddenRows(space_.embedded), .constant = 1};
  pass.Do("embedding_copy", ElementwiseOperation{hidden, copy});
}

void Decoder::Logits(PassRunner& pass) const {
  const Tensor all = pass.HiddenRows(space_.hidden).AsTensor();
  pass.SetTokens(logit_ids_);
  const Matrix chosen = pass.HiddenRows(is_step_ ? space_.hidden : space_.branch);
  if (!is_step_) backend_.Gather(all, space_.logit_rows, chosen);
  const Matrix logits = space_.logits.Rows(0, chosen.rows);
  pass.Project({"logits"}, pass.NormalizeInput("final_norm", chosen, Part::kFinalNorm), Part::kHead,
               logits);
  pass.Scale("logit_scale", logits, config_.logit_scale);
  if (config_.logit_cap == 0) return;
  pass.Do(
      "logit_cap",
      ElementwiseOperation{
          logits, {.kind = Elementwise::Kind::kCap, .out = logits, .constant = config_.logit_cap}});
}

}  // namespace reprofarm
