#include "model/engine/blocks/blocks.h"

namespace reprofarm {

void AddLayerEmbedding(PassRunner& pass) {
  const ModelConfig& config = pass.config();
  const Workspace& space = pass.space();
  const int64_t width = config.layer_embedding;
  const Matrix projected = pass.Rows(space.projected, width);
  const Matrix looked_up = pass.Rows(space.side, width);
  const Matrix embedding = pass.Rows(space.mixed, width);

  pass.Project({"layer_projection"}, {pass.HiddenRows(space.embedded)}, Part::kLayerProjection,
               projected);
  pass.Scale("layer_projection_scale", projected, 1 / Sqrt(static_cast<float>(config.hidden)));
  const Norm norm{.gain = pass.outer_weights().ValuesOf(Part::kLayerProjectionNorm),
                  .epsilon = config.norm_epsilon};
  pass.Do("layer_projection_norm", Normalization{projected, norm, embedding});

  // A row of the stored table has every layer's embedding of a token.
  const Tensor& all = pass.outer_weights().MatrixOf(Part::kLayerEmbeddings);
  const Tensor table = Tensor::RowMajor(all.data, all.dtype, all.rows * config.layers, width)
                           .Rows(pass.layer(), all.rows, config.layers);
  pass.Do("layer_embedding", Lookup{table, space.tokens, looked_up});
  pass.Scale("layer_embedding_scale", looked_up, Sqrt(static_cast<float>(width)));
  pass.Add("layer_embedding_sum", looked_up, embedding);
  pass.Scale("layer_embedding_mean", embedding, Sqrt(0.5F));

  pass.Project({"layer_gate"}, {pass.HiddenRows(space.hidden)}, Part::kLayerGate, projected);
  pass.Do("layer_gated", ElementwiseOperation{projected,
                                              {.kind = Elementwise::Kind::kTimesActivated,
                                               .out = embedding,
                                               .activation = config.activation}});
  pass.AddBranch({"layer_out", "layer_residual"}, {embedding}, Part::kLayerOut,
                 Part::kLayerOutNorm);
}

}  // namespace reprofarm
