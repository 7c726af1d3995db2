#include "model/engine/decoder.h"

#include <algorithm>
#include <utility>

namespace reprofarm {
namespace {

using enum Elementwise::Kind;

template <typename T>
void Upload(Backend& backend, const std::vector<T>& values, T* to) {
  backend.Upload(std::as_bytes(std::span(values)), to);
}

const float* DataOf(const std::optional<DeviceMatrix>& vector) {
  return vector ? vector->view().data : nullptr;
}

}  // namespace

bool Pass::IsStep() const {
  return logit_rows.size() == tokens.size() &&
         std::ranges::adjacent_find(ids, {}, &TokenId::sequence) == ids.end();
}

Decoder::Decoder(DeviceModel& model, const DecoderCapacity& capacity, Hooks hooks)
    : model_(model),
      backend_(model.backend()),
      config_(model.config()),
      capacity_(capacity),
      hooks_(std::move(hooks)),
      buffer_(backend_, Workspace(model, capacity, nullptr).bytes),
      space_(model, capacity, buffer_.data()),
      rounded_(model.multiplier().TakesRoundedX() && !hooks_.tracer ? space_.scratch : nullptr) {
  int64_t slot = 0;
  for (const int64_t length : capacity.lengths) {
    first_slots_.push_back(static_cast<int32_t>(slot));
    slot += RoundUp(length, kSlotMultiple);
  }
  for (const KvCache& cache : space_.caches) StartCache(backend_, cache);
  if (config_.family.learns_positions) return;
  Upload(backend_, MakeRopeTable(config_.rope, config_.heads.size, capacity.Positions()),
         space_.rotations);
}

Matrix Decoder::Forward(const Pass& pass) {
  Upload(backend_, pass.tokens, space_.tokens);
  std::vector<TokenPlace> places;
  for (const TokenId id : pass.ids)
    places.push_back({id.position, first_slots_[id.sequence - capacity_.first_sequence]});
  Upload(backend_, places, space_.places);
  Upload(backend_, pass.logit_rows, space_.logit_rows);
  if (config_.family.learns_positions) {
    std::vector<int32_t> positions;
    positions.reserve(places.size());
    for (const TokenPlace& place : places) positions.push_back(place.position);
    Upload(backend_, positions, space_.positions);
  }
  rows_ = std::ssize(pass.tokens);
  is_step_ = pass.IsStep();
  if (hooks_.tracer) {
    ids_ = pass.ids;
    logit_ids_.clear();
    for (const int32_t row : pass.logit_rows) logit_ids_.push_back(ids_[row]);
  }
  if (!is_step_ || hooks_.tracer || model_.StreamedLayers() > 0) {
    Compute(std::ssize(pass.logit_rows));
  } else {
    if (recorded_rows_ != rows_) replay_step_ = backend_.Record([this] { Compute(rows_); });
    recorded_rows_ = rows_;
    replay_step_();
  }
  return space_.logits.Rows(0, std::ssize(pass.logit_rows));
}

void Decoder::Compute(int64_t logit_rows) {
  Poison(backend_, space_.logits.Rows(0, logit_rows));
  ordinal_ = 0;
  Embed();
  for (layer_ = 0; layer_ < config_.layers; ++layer_) {
    if (hooks_.on_layer) hooks_.on_layer(layer_);
    const LayerWeights& weights = model_.Layer(layer_);
    SelfAttention(weights);
    FeedForward(weights);
  }
  layer_ = TracePoint::kOutsideLayers;
  if (logit_rows > 0) Logits(logit_rows);
}

void Decoder::Embed() {
  const OuterWeights& weights = model_.outer();
  const Matrix hidden = Used(space_.hidden);
  Do("embedding", Lookup{weights.embedding(), space_.tokens, hidden});
  if (config_.family.scales_embedding) {
    const float scale = Sqrt(static_cast<float>(config_.hidden));
    Do("embedding_scale",
       ElementwiseOperation{hidden, {.kind = kScale, .out = hidden, .constant = scale}});
  }
  if (weights.positions) {
    const Matrix positions = Used(space_.branch);
    Do("position_embedding", Lookup{weights.positions->view(), space_.positions, positions});
    Do("embedding_sum", ElementwiseOperation{positions, {.kind = kAdd, .out = hidden}});
  }
}

void Decoder::SelfAttention(const LayerWeights& weights) {
  const AttentionInput input{.heads = config_.heads,
                             .qkv = Used(space_.qkv),
                             .places = space_.places,
                             .cache = space_.caches[layer_],
                             .scoring = config_.scoring[layer_],
                             .positions = capacity_.Positions(),
                             .partials = is_step_ ? space_.partials : nullptr,
                             .rounded = rounded_};
  const Matrix normalized =
      Normalize(Used(space_.hidden), weights.attention_norm, "attention_norm", rounded_);
  Project(normalized, weights.qkv, input.qkv, {}, {.product = "qkv"});
  PrepareHeads(weights, input);
  const Matrix attended = Used(space_.attended);
  Do("attention", Attention{input, attended});
  AddBranch(attended, weights.attention_out, weights.attention_out_norm,
            {.product = "attention_out", .then = "attention_residual"});
}

// The heads change in place, so under a tracer their norm runs as a separate operation to be seen.
void Decoder::PrepareHeads(const LayerWeights& weights, const AttentionInput& input) {
  HeadSteps steps;
  if (weights.query_norm && weights.key_norm) {
    steps = {.query_gain = weights.query_norm->gain.view().data,
             .key_gain = weights.key_norm->gain.view().data,
             .epsilon = config_.norm_epsilon};
    if (hooks_.tracer) Do("head_norm", HeadPreparation{input, std::exchange(steps, {})});
  }
  if (config_.family.learns_positions) return Run(HeadPreparation{input, steps});
  steps.rotations = space_.rotations;
  Do("rope", HeadPreparation{input, steps});
}

void Decoder::FeedForward(const LayerWeights& weights) {
  const Matrix normalized =
      Normalize(Used(space_.hidden), weights.feed_forward_norm, "feed_forward_norm", rounded_);
  const Elementwise activation{.kind = config_.family.has_gate ? kGate : kActivate,
                               .out = Used(space_.activated),
                               .activation = config_.activation};
  Project(normalized, weights.up, Used(space_.up), activation,
          {.product = "up", .then = "activation"});
  AddBranch(activation.out, weights.down, weights.down_norm,
            {.product = "down", .then = "feed_forward_residual"});
}

void Decoder::Logits(int64_t rows) {
  const OuterWeights& weights = model_.outer();
  const Matrix chosen = (is_step_ ? space_.hidden : space_.branch).Rows(0, rows);
  if (!is_step_) backend_.Gather(space_.hidden.AsTensor(), space_.logit_rows, chosen);
  ids_ = logit_ids_;
  const Matrix logits = space_.logits.Rows(0, rows);
  Project(Normalize(chosen, weights.final_norm, "final_norm", rounded_), weights.head, logits, {},
          {.product = "logits"});
  if (config_.logit_cap == 0) return;
  Do("logit_cap",
     ElementwiseOperation{logits, {.kind = kCap, .out = logits, .constant = config_.logit_cap}});
}

void Decoder::AddBranch(const Matrix& x, const Linear& linear,
                        const std::optional<NormWeights>& norm, Names names) {
  const Matrix branch = Used(space_.branch);
  const Elementwise add{.kind = kAdd, .out = Used(space_.hidden)};
  if (!norm) return Project(x, linear, branch, add, names);
  Project(x, linear, branch, {}, names);
  Do(names.then,
     ElementwiseOperation{Normalize(branch, *norm, Cat(names.product, "_norm"), nullptr), add});
}

Matrix Decoder::Normalize(const Matrix& x, const NormWeights& norm, std::string_view name,
                          void* rounded) {
  const Matrix out = space_.normalized.Rows(0, x.rows);
  const Norm how{.gain = norm.gain.view().data,
                 .bias = DataOf(norm.bias),
                 .epsilon = config_.norm_epsilon,
                 .rounded = rounded};
  Do(name, Normalization{x, how, out});
  return out;
}

void Decoder::Project(const Matrix& x, const Linear& linear, const Matrix& y,
                      const Elementwise& then, Names names) {
  const bool fuses = !hooks_.tracer.before;
  Do(names.product,
     Product{.x = x,
             .w = linear.weights.view(),
             .bias = DataOf(linear.bias),
             .y = y,
             .then = fuses ? then : Elementwise{},
             .y_is_scratch = then.kind != kNone && !hooks_.tracer,
             .x_is_rounded = rounded_ != nullptr,
             .rounded = then.kind == kGate || then.kind == kActivate ? rounded_ : nullptr});
  if (then.kind == kNone) return;
  if (!fuses) return Do(names.then, ElementwiseOperation{y, then});
  Show(hooks_.tracer.after, names.then, ElementwiseOperation{y, then});
  ++ordinal_;
}

void Decoder::Do(std::string_view name, const Operation& operation) {
  Show(hooks_.tracer.before, name, operation);
  Run(operation);
  Show(hooks_.tracer.after, name, operation);
  ++ordinal_;
}

void Decoder::Run(const Operation& operation) {
  Perform(backend_, model_.arithmetic(), model_.multiplier(), operation, space_.scratch);
}

void Decoder::Show(const TraceHook& hook, std::string_view name, const Operation& operation) const {
  if (!hook) return;
  if (ordinal_ >= OrdinalBound(config_)) {
    throw Error(ErrorKind::kInternal, "a pass has more operations than Decoder::OrdinalBound");
  }
  hook({.layer = layer_,
        .operation = name,
        .ordinal = ordinal_,
        .operands = operation,
        .output = OutputOf(operation),
        .tokens = ids_});
}

}  // namespace reprofarm
