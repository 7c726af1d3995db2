#include "model/engine/blocks/pass_runner.h"

namespace reprofarm {

PassRunner::PassRunner(DeviceModel& model, const Workspace& space, const Tracer& tracer,
                       bool is_step)
    : model_(model),
      space_(space),
      tracer_(tracer),
      is_step_(is_step),
      rounded_(model.multiplier().TakesRoundedX() && !tracer ? space.scratch : nullptr),
      weights_(&model.outer()) {}

// Agents compare traces by keys that are made with this bound, so it must not change for a model.
int64_t PassRunner::OrdinalBound(const ModelConfig& config) {
  const bool has_long_layers = config.family.has_delta_layers || config.family.has_gemma4_layers;
  return ((has_long_layers ? 48 : 16) * config.layers) + 8;
}

void PassRunner::Enter(int64_t layer, const Weights& weights) {
  layer_ = layer;
  weights_ = &weights;
}

void PassRunner::Do(std::string_view name, const Operation& operation) {
  Show(tracer_.before, name, operation);
  Run(operation);
  Show(tracer_.after, name, operation);
  ++ordinal_;
}

void PassRunner::Run(const Operation& operation) const {
  Perform(model_.backend(), model_.arithmetic(), model_.multiplier(), operation, space_.scratch);
}

void PassRunner::Scale(std::string_view name, const Matrix& matrix, float factor) {
  if (factor == 1) return;
  Do(name, ElementwiseOperation{
               matrix, {.kind = Elementwise::Kind::kScale, .out = matrix, .constant = factor}});
}

void PassRunner::Add(std::string_view name, const Matrix& y, const Matrix& to) {
  Do(name, ElementwiseOperation{y, {.kind = Elementwise::Kind::kAdd, .out = to}});
}

void PassRunner::Normalize(std::string_view name, const Matrix& x, Part part, const Matrix& out) {
  Do(name, Normalization{x, NormOf(part), out});
}

ProductInput PassRunner::NormalizeInput(std::string_view name, const Matrix& x, Part part) {
  if (!weights_->Has(part)) return {x};
  Norm norm = NormOf(part);
  norm.rounded = rounded_;
  const Matrix out = HiddenRows(space_.normalized);
  Do(name, Normalization{x, norm, out});
  return {out, rounded_ != nullptr};
}

ProductInput PassRunner::Project(ProductNames names, const ProductInput& x, Part part,
                                 const Matrix& y, const Elementwise& then) {
  using enum Elementwise::Kind;
  const bool fuses = !tracer_.before;
  void* rounded = then.kind == kGate || then.kind == kActivate ? rounded_ : nullptr;
  Do(names.product, Product{.x = x.x,
                            .w = weights_->MatrixOf(part),
                            .bias = weights_->BiasOf(part),
                            .y = y,
                            .then = fuses ? then : Elementwise{},
                            .y_is_scratch = then.kind != kNone && !tracer_,
                            .x_is_rounded = x.is_rounded,
                            .rounded = rounded});
  if (then.kind == kNone) return {y};
  if (fuses) {
    Show(tracer_.after, names.then, ElementwiseOperation{y, then});
    ++ordinal_;
  } else {
    Do(names.then, ElementwiseOperation{y, then});
  }
  return {then.out, rounded != nullptr};
}

void PassRunner::AddBranch(ProductNames names, const ProductInput& x, Part part, Part norm) {
  const Matrix hidden = HiddenRows(space_.hidden);
  Matrix branch = HiddenRows(space_.branch);
  if (!weights_->Has(norm) && config().branch_scale == 1) {
    Project(names, x, part, branch, {.kind = Elementwise::Kind::kAdd, .out = hidden});
    return;
  }
  Project(names, x, part, branch);
  if (weights_->Has(norm)) {
    Normalize(Cat(names.product, "_norm"), branch, norm, HiddenRows(space_.normalized));
    branch = HiddenRows(space_.normalized);
  }
  Scale(Cat(names.product, "_scale"), branch, config().branch_scale);
  Add(names.then, branch, hidden);
}

void PassRunner::Show(const TraceHook& hook, std::string_view name,
                      const Operation& operation) const {
  if (!hook) return;
  if (ordinal_ >= OrdinalBound(config())) {
    throw Error(ErrorKind::kInternal, "a pass has more operations than its OrdinalBound");
  }
  hook({.layer = layer_,
        .operation = name,
        .ordinal = ordinal_,
        .operands = operation,
        .output = OutputOf(operation),
        .tokens = ids_});
}

Norm PassRunner::NormOf(Part part) const {
  return {.gain = weights_->ValuesOf(part),
          .bias = weights_->BiasOf(part),
          .epsilon = config().norm_epsilon};
}

}  // namespace reprofarm
