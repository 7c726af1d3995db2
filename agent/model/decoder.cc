#include "agent/model/decoder.h"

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

Decoder::Decoder(DeviceModel& model, const DecoderCapacity& capacity, Hooks hooks)
    : model_(model),
      backend_(model.backend()),
      config_(model.config()),
      capacity_(capacity),
      hooks_(std::move(hooks)),
      buffer_(backend_, Workspace(model, capacity, nullptr).bytes),
      space_(model, capacity, buffer_.data()) {
  if (config_.family.is_classic) return;
  Upload(backend_, MakeRopeTable(config_.rope, config_.heads.size, capacity.positions),
         space_.rotations);
}

Matrix Decoder::Forward(const Pass& pass) {
  Upload(backend_, pass.tokens, space_.tokens);
  Upload(backend_, pass.places, space_.places);
  Upload(backend_, pass.logit_rows, space_.logit_rows);
  if (config_.family.is_classic) {
    std::vector<int32_t> positions;
    positions.reserve(pass.places.size());
    for (const TokenPlace& place : pass.places) positions.push_back(place.position);
    Upload(backend_, positions, space_.positions);
  }
  rows_ = std::ssize(pass.tokens);
  is_step_ = pass.IsStep();
  if (!is_step_ || hooks_.trace || model_.StreamedLayers() > 0) {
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
  Embed();
  for (layer_ = 0; layer_ < config_.layers; ++layer_) {
    if (hooks_.on_layer) hooks_.on_layer(layer_);
    const LayerWeights& weights = model_.Layer(layer_);
    Attention(weights);
    FeedForward(weights);
  }
  layer_ = TracePoint::kOutsideLayers;
  if (logit_rows > 0) Logits(logit_rows);
}

void Decoder::Embed() {
  const OuterWeights& weights = model_.outer();
  const Matrix hidden = Used(space_.hidden);
  backend_.Gather(weights.embedding(), space_.tokens, hidden);
  if (config_.family.scales_embedding) {
    backend_.Apply(
        hidden,
        {.kind = kScale, .out = hidden, .constant = Sqrt(static_cast<float>(config_.hidden))});
  }
  if (weights.positions) {
    backend_.Gather(weights.positions->view(), space_.positions, Used(space_.branch));
    backend_.Apply(Used(space_.branch), {.kind = kAdd, .out = hidden});
  }
  Trace("embedding", hidden);
}

void Decoder::Attention(const LayerWeights& weights) {
  const AttentionInput input{.heads = config_.heads,
                             .qkv = Used(space_.qkv),
                             .places = space_.places,
                             .cache = {.keys = space_.keys.Row(layer_),
                                       .values = space_.values.Row(layer_),
                                       .slots = capacity_.slots},
                             .scoring = config_.scoring[layer_],
                             .positions = capacity_.positions,
                             .partials = is_step_ ? space_.partials : nullptr};
  const Matrix normalized =
      Normalize(Used(space_.hidden), weights.attention_norm, "attention_norm");
  Project(normalized, weights.qkv, input.qkv, {}, {.product = "qkv"});
  PrepareHeads(weights, input);
  const Matrix attended = Used(space_.attended);
  backend_.Attend(input, attended);
  Trace("attention", attended);
  AddBranch(attended, weights.attention_out, weights.attention_out_norm,
            {.product = "attention_out", .then = "attention_residual"});
}

// The heads change in place, so a trace sees their norm only if that is done on its own.
void Decoder::PrepareHeads(const LayerWeights& weights, const AttentionInput& input) {
  HeadSteps steps;
  if (weights.query_norm && weights.key_norm) {
    steps = {.query_gain = weights.query_norm->gain.view().data,
             .key_gain = weights.key_norm->gain.view().data,
             .epsilon = config_.norm_epsilon};
    if (hooks_.trace) {
      backend_.PrepareHeads(input, std::exchange(steps, {}));
      Trace("head_norm", input.qkv);
    }
  }
  if (!config_.family.is_classic) steps.rotations = space_.rotations;
  backend_.PrepareHeads(input, steps);
  if (steps.rotations != nullptr) Trace("rope", input.qkv);
}

void Decoder::FeedForward(const LayerWeights& weights) {
  const Matrix normalized =
      Normalize(Used(space_.hidden), weights.feed_forward_norm, "feed_forward_norm");
  const Elementwise activation{.kind = config_.family.is_classic ? kActivate : kGate,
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
  const Matrix logits = space_.logits.Rows(0, rows);
  Project(Normalize(chosen, weights.final_norm, "final_norm"), weights.head, logits, {},
          {.product = "logits"});
  if (config_.logit_cap == 0) return;
  backend_.Apply(logits, {.kind = kCap, .out = logits, .constant = config_.logit_cap});
  Trace("logit_cap", logits);
}

void Decoder::AddBranch(const Matrix& x, const Linear& linear,
                        const std::optional<NormWeights>& norm, Names names) {
  const Matrix branch = Used(space_.branch);
  const Elementwise add{.kind = kAdd, .out = Used(space_.hidden)};
  if (!norm) return Project(x, linear, branch, add, names);
  Project(x, linear, branch, {}, names);
  backend_.Apply(Normalize(branch, *norm, Cat(names.product, "_norm")), add);
  Trace(names.then, add.out);
}

Matrix Decoder::Normalize(const Matrix& x, const NormWeights& norm, std::string_view name) {
  const Matrix out = space_.normalized.Rows(0, x.rows);
  backend_.Normalize(
      x,
      {.gain = norm.gain.view().data, .bias = DataOf(norm.bias), .epsilon = config_.norm_epsilon},
      out);
  Trace(name, out);
  return out;
}

void Decoder::Project(const Matrix& x, const Linear& linear, const Matrix& y,
                      const Elementwise& then, Names names) {
  model_.multiplier().Multiply({.x = x,
                                .w = linear.weights.view(),
                                .bias = DataOf(linear.bias),
                                .y = y,
                                .then = then,
                                .y_is_scratch = then.kind != kNone && !hooks_.trace},
                               space_.scratch);
  Trace(names.product, y);
  if (then.kind != kNone) Trace(names.then, then.out);
}

void Decoder::Trace(std::string_view operation, const Matrix& output) const {
  if (hooks_.trace) hooks_.trace({.layer = layer_, .operation = operation, .output = output});
}

}  // namespace reprofarm
