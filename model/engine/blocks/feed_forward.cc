#include "model/engine/blocks/blocks.h"

namespace reprofarm {
namespace {

// Runs a dense block up to the input of its last product.
ProductInput Activate(PassRunner& pass, const ProductInput& x, int64_t width) {
  const ModelConfig& config = pass.config();
  const Elementwise activation{
      .kind = config.family.has_gate ? Elementwise::Kind::kGate : Elementwise::Kind::kActivate,
      .out = pass.Rows(pass.space().mixed, width),
      .activation = config.activation};
  return pass.Project({"up", "activation"}, x, Part::kUp,
                      pass.Rows(pass.space().projected, config.UpColumns(width)), activation);
}

Choices ChooseExperts(PassRunner& pass, const ProductInput& x) {
  const ExpertsConfig& experts = pass.config().experts;
  const Routing routing{
      .logits = pass.Rows(pass.space().small, experts.count),
      .out = {pass.Rows(pass.space().choices, 2 * experts.per_token), experts.count},
      .renormalizes = experts.renormalizes,
      .has_shared_expert = experts.has_shared_expert,
      .expert_scales = pass.weights().ValuesOf(Part::kExpertScales)};
  pass.Project({"router"}, x, Part::kRouter, routing.logits);
  pass.Do("routing", routing);
  return routing.out;
}

// Returns the outputs of each token's experts, side by side.
Matrix RunExperts(PassRunner& pass, const ProductInput& x, const Choices& choices) {
  const Workspace& space = pass.space();
  const ExpertsConfig& experts = pass.config().experts;
  const auto product_of = [&](Part part, const ProductInput& input, float* y) {
    const ExpertStack& w = pass.weights().ExpertsOf(part);
    return ExpertProduct{.x = input.x,
                         .choices = choices,
                         .w = w,
                         .bias = pass.weights().BiasOf(part),
                         .y = pass.Rows(y, experts.per_token * w.first.rows),
                         .x_is_rounded = input.is_rounded};
  };
  const Elementwise gate{
      .kind = experts.limit == 0 ? Elementwise::Kind::kGate : Elementwise::Kind::kClampedGate,
      .out = pass.Rows(space.mixed, experts.per_token * experts.width),
      .constant = experts.limit,
      .activation = pass.config().activation,
      .steepness = experts.steepness};
  ExpertProduct up = product_of(Part::kExpertsUp, x, space.projected);
  up.rounded = pass.rounded();
  if (!pass.is_traced()) up.then = gate;
  pass.Do("experts_up", up);
  if (pass.is_traced()) pass.Do("experts_activation", ElementwiseOperation{up.y, gate});

  ExpertProduct down =
      product_of(Part::kExpertsDown, {gate.out, up.rounded != nullptr}, space.side);
  down.has_settled_choices = true;
  pass.Do("experts_down", down);
  return down.y;
}

// The dense block, the router and the experts each have their own norm of the residual stream.
void AddDenseBlockAndExperts(PassRunner& pass, const ProductInput& x, int64_t width) {
  const Workspace& space = pass.space();
  const Matrix hidden = pass.HiddenRows(space.hidden);
  const Matrix normalized = pass.HiddenRows(space.normalized);
  const Matrix branch = pass.HiddenRows(space.branch);
  const Matrix both = pass.HiddenRows(space.dense_branch);
  pass.Project({"down"}, Activate(pass, x, width), Part::kDown, branch);
  pass.Normalize("dense_out_norm", branch, Part::kDenseOutNorm, both);

  pass.Normalize("router_norm", hidden, Part::kRouterNorm, normalized);
  pass.Scale("router_scale", normalized, 1 / Sqrt(static_cast<float>(hidden.columns)));
  const Choices choices = ChooseExperts(pass, {normalized});
  const Matrix outputs =
      RunExperts(pass, pass.NormalizeInput("experts_norm", hidden, Part::kExpertsNorm), choices);
  pass.Do("experts_sum", ExpertSum{outputs, choices, branch});
  pass.Normalize("experts_out_norm", branch, Part::kExpertsOutNorm, normalized);

  pass.Add("feed_forward_sum", normalized, both);
  pass.Normalize("down_norm", both, Part::kDownNorm, normalized);
  pass.Add("feed_forward_residual", normalized, hidden);
}

}  // namespace

void AddFeedForward(PassRunner& pass, const LayerConfig& layer) {
  const Matrix hidden = pass.HiddenRows(pass.space().hidden);
  const ProductInput x = pass.NormalizeInput("feed_forward_norm", hidden, Part::kFeedForwardNorm);
  if (layer.HasBothBlocks()) return AddDenseBlockAndExperts(pass, x, layer.feed_forward);
  if (layer.has_experts) {
    const Choices choices = ChooseExperts(pass, x);
    return pass.Do("experts_sum",
                   ExpertSum{RunExperts(pass, x, choices), choices, hidden, /*adds=*/true});
  }
  pass.AddBranch({"down", "feed_forward_residual"}, Activate(pass, x, layer.feed_forward),
                 Part::kDown, Part::kDownNorm);
}

}  // namespace reprofarm
