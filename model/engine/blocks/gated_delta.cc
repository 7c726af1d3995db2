#include "model/engine/blocks/blocks.h"

namespace reprofarm {

void AddGatedDelta(PassRunner& pass) {
  constexpr float kLengthEpsilon = 1e-6F;
  const Workspace& space = pass.space();
  const Weights& weights = pass.weights();
  const DeltaHeads& heads = pass.config().delta_heads;
  Convolution convolution = space.sequences.ConvolutionOf(pass.layer());
  convolution.x = pass.Rows(space.projected, heads.Columns());
  convolution.weights = weights.ValuesOf(Part::kConvolution);
  convolution.out = pass.Rows(space.convolved, heads.Columns());
  DeltaRule rule = space.sequences.DeltaRuleOf(pass.layer());
  rule.qkv = convolution.out;
  rule.gates = pass.Rows(space.small, 2 * heads.values);
  rule.log_rates = weights.ValuesOf(Part::kLogRates);
  rule.step_biases = weights.ValuesOf(Part::kStepBiases);
  rule.out = pass.Rows(space.mixed, heads.ValueColumns());
  const Matrix output_gates = pass.Rows(space.side, heads.ValueColumns());

  const ProductInput x =
      pass.NormalizeInput("attention_norm", pass.HiddenRows(space.hidden), Part::kAttentionNorm);
  pass.Project({"output_gate"}, x, Part::kOutputGate, output_gates);
  pass.Project({"delta_gates"}, x, Part::kDeltaGates, rule.gates);
  pass.Project({"qkv"}, x, Part::kQkv, convolution.x);
  pass.Do("convolution", convolution);
  // An RMSNorm with gains of 1 / sqrt(size) gives each query and key a length of 1.
  const Norm to_unit_length{.gain = space.delta_gains,
                            .epsilon = kLengthEpsilon / static_cast<float>(heads.key_size),
                            .width = heads.key_size,
                            .parts = 2 * heads.keys};
  pass.Do("head_norm", Normalization{rule.qkv, to_unit_length, rule.qkv});
  pass.Do("delta_rule", rule);
  const Norm of_outputs{.gain = weights.ValuesOf(Part::kDeltaNorm),
                        .epsilon = pass.config().norm_epsilon,
                        .width = heads.value_size,
                        .parts = heads.values};
  pass.Do("delta_norm", Normalization{rule.out, of_outputs, rule.out});
  pass.Do("gated_output",
          ElementwiseOperation{output_gates,
                               {.kind = Elementwise::Kind::kTimesActivated, .out = rule.out}});
  pass.AddBranch({"attention_out", "attention_residual"}, {rule.out}, Part::kAttentionOut,
                 Part::kAttentionOutNorm);
}

}  // namespace reprofarm
