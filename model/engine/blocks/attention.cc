#include "model/engine/blocks/blocks.h"

namespace reprofarm {
namespace {

// Does the norms that PrepareHeads cannot: those of all heads together, and that of values.
void NormalizeQkv(PassRunner& pass, const AttentionInput& input) {
  const Heads& heads = input.heads;
  const int64_t queries = heads.queries * heads.size;
  const int64_t keys = heads.keys * heads.size;
  const auto normalize = [&](std::string_view name, Norm norm) {
    norm.epsilon = pass.config().norm_epsilon;
    pass.Do(name, Normalization{input.qkv, norm, input.qkv});
  };
  if (pass.config().family.head_norm == HeadNorm::kAllHeads) {
    normalize("query_norm", {.gain = pass.weights().ValuesOf(Part::kQueryNorm), .width = queries});
    normalize("key_norm",
              {.gain = pass.weights().ValuesOf(Part::kKeyNorm), .width = keys, .first = queries});
  }
  if (pass.config().family.has_gemma4_layers && input.HasKeys()) {
    normalize("value_norm", {.gain = pass.space().unit_gains,
                             .width = heads.size,
                             .first = queries + keys,
                             .parts = heads.keys});
  }
}

// The heads change in place, so under a tracer their norm runs as a separate operation to be seen.
void PrepareHeads(PassRunner& pass, const AttentionConfig& attention, const AttentionInput& input) {
  HeadSteps steps = pass.space().sequences.RotationOf(attention);
  if (pass.config().family.head_norm == HeadNorm::kEachHead) {
    HeadSteps norm;
    HeadSteps& with_norm = pass.is_traced() ? norm : steps;
    with_norm.query_gain = pass.weights().ValuesOf(Part::kQueryNorm);
    with_norm.key_gain =
        input.HasKeys() ? pass.weights().ValuesOf(Part::kKeyNorm) : with_norm.query_gain;
    with_norm.epsilon = pass.config().norm_epsilon;
    if (pass.is_traced()) pass.Do("head_norm", HeadPreparation{input, norm});
  }
  if (!attention.rope) return pass.Run(HeadPreparation{input, steps});
  pass.Do("rope", HeadPreparation{input, steps});
}

}  // namespace

void AddAttention(PassRunner& pass, const AttentionConfig& attention) {
  const Workspace& space = pass.space();
  const bool has_gates = pass.weights().Has(Part::kOutputGate);
  const Matrix attended = pass.Rows(space.mixed, attention.heads.queries * attention.heads.size);
  const Matrix gates = pass.Rows(space.side, attended.columns);
  AttentionInput input = space.sequences.AttentionOf(pass.layer(), attention, pass.is_step());
  input.qkv = pass.Rows(space.projected, attention.Columns());
  input.sinks = pass.weights().ValuesOf(Part::kSinks);
  input.rounded = has_gates ? nullptr : pass.rounded();

  const ProductInput x =
      pass.NormalizeInput("attention_norm", pass.HiddenRows(space.hidden), Part::kAttentionNorm);
  if (has_gates) pass.Project({"output_gate"}, x, Part::kOutputGate, gates);
  pass.Project({"qkv"}, x, Part::kQkv, input.qkv);
  NormalizeQkv(pass, input);
  PrepareHeads(pass, attention, input);
  pass.Do("attention", Attention{input, attended});
  if (has_gates)
    pass.Do(
        "gated_output",
        ElementwiseOperation{gates, {.kind = Elementwise::Kind::kTimesSigmoid, .out = attended}});
  pass.AddBranch({"attention_out", "attention_residual"}, {attended, input.rounded != nullptr},
                 Part::kAttentionOut, Part::kAttentionOutNorm);
}

}  // namespace reprofarm
