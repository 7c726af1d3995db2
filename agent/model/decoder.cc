#include "agent/model/decoder.h"

#include <utility>

namespace reprofarm {

Decoder::Decoder(Backend& backend, const ModelWeights& weights, const DecoderCapacity& capacity,
                 TraceHook hook)
    : backend_(backend),
      weights_(weights),
      config_(weights.config),
      hook_(std::move(hook)),
      rope_table_(backend, MakeRopeTable(config_.rope, config_.heads.size, capacity.positions)),
      keys_(backend, config_.layers, capacity.slots * config_.heads.keys * config_.heads.size),
      values_(backend, config_.layers, keys_.view().columns),
      slots_(capacity.slots),
      tokens_(backend, capacity.rows),
      places_(backend, capacity.rows),
      logit_rows_(backend, capacity.logit_rows),
      hidden_(backend, capacity.rows, config_.hidden),
      normalized_(backend, capacity.rows, config_.hidden),
      qkv_(backend, capacity.rows, config_.heads.QkvColumns()),
      attended_(backend, capacity.rows, config_.heads.queries * config_.heads.size),
      gate_up_(backend, capacity.rows, 2 * config_.feed_forward),
      gated_(backend, capacity.rows, config_.feed_forward),
      branch_(backend, capacity.rows, config_.hidden),
      logits_(backend, capacity.logit_rows, config_.vocabulary) {}

Matrix Decoder::Forward(const Pass& pass) {
  tokens_.Upload(pass.tokens);
  places_.Upload(pass.places);
  const Matrix hidden = hidden_.FirstRows(std::ssize(pass.tokens));
  backend_.Gather(weights_.embedding.weights.view(), tokens_.data(), hidden);
  Trace(TracePoint::kOutsideLayers, "embedding", hidden);
  for (int64_t layer = 0; layer < config_.layers; ++layer) {
    Attention(layer, hidden);
    FeedForward(layer, hidden);
  }
  if (pass.logit_rows.empty()) return logits_.FirstRows(0);
  logit_rows_.Upload(pass.logit_rows);
  return Logits(hidden, std::ssize(pass.logit_rows));
}

void Decoder::Attention(int64_t layer, const Matrix& hidden) {
  const LayerWeights& weights = weights_.layers[layer];
  const Matrix normalized =
      Trace(layer, "attention_norm", Normalize(hidden, weights.attention_gain));
  const AttentionInput input{
      .heads = config_.heads,
      .qkv = Trace(layer, "qkv", Project(normalized, weights.qkv, qkv_)),
      .places = places_.data(),
      .cache = {
          .keys = keys_.view().Row(layer), .values = values_.view().Row(layer), .slots = slots_}};
  backend_.Rope(input, rope_table_.data());
  Trace(layer, "rope", input.qkv);
  backend_.StoreKeysAndValues(input);
  const Matrix attended = attended_.FirstRows(hidden.rows);
  backend_.Attend(input, attended);
  Trace(layer, "attention", attended);
  backend_.Add(Trace(layer, "attention_out", Project(attended, weights.attention_out, branch_)),
               hidden);
  Trace(layer, "attention_residual", hidden);
}

void Decoder::FeedForward(int64_t layer, const Matrix& hidden) {
  const LayerWeights& weights = weights_.layers[layer];
  const Matrix normalized =
      Trace(layer, "feed_forward_norm", Normalize(hidden, weights.feed_forward_gain));
  const Matrix gated = gated_.FirstRows(hidden.rows);
  backend_.SwiGlu(Trace(layer, "gate_up", Project(normalized, weights.gate_up, gate_up_)), gated);
  Trace(layer, "swiglu", gated);
  backend_.Add(Trace(layer, "down", Project(gated, weights.down, branch_)), hidden);
  Trace(layer, "feed_forward_residual", hidden);
}

Matrix Decoder::Logits(const Matrix& hidden, int64_t rows) {
  const Matrix chosen = branch_.FirstRows(rows);
  backend_.Gather(hidden.AsTensor(), logit_rows_.data(), chosen);
  const Matrix normalized =
      Trace(TracePoint::kOutsideLayers, "final_norm", Normalize(chosen, weights_.final_gain));
  Poison(backend_, logits_.FirstRows(rows));
  return Trace(TracePoint::kOutsideLayers, kLogitsOperation,
               Project(normalized, weights_.Head(), logits_));
}

Matrix Decoder::Normalize(const Matrix& x, const DeviceMatrix& gain) {
  const Matrix out = normalized_.FirstRows(x.rows);
  backend_.RmsNorm(x, gain.view().data, config_.norm_epsilon, out);
  return out;
}

Matrix Decoder::Project(const Matrix& x, const Linear& linear, const DeviceMatrix& out) {
  const Product product{.x = x,
                        .w = linear.weights.view(),
                        .bias = linear.bias ? linear.bias->view().data : nullptr,
                        .y = out.FirstRows(x.rows)};
  backend_.Gemm(product);
  return product.y;
}

Matrix Decoder::Trace(int64_t layer, std::string_view operation, const Matrix& output) const {
  if (hook_) hook_({.layer = layer, .operation = operation, .output = output});
  return output;
}

}  // namespace reprofarm
