#include "agent/model/weights.h"

#include <map>

namespace reprofarm {
namespace {

using Names = std::vector<std::string>;

class Loader {
 public:
  Loader(Backend& backend, const ModelSource& source, const Progress& progress)
      : backend_(backend),
        source_(source),
        progress_(progress),
        total_(CountParameters(source.config())) {
    for (const TensorSpec& spec : ModelTensors(source.config())) specs_.emplace(spec.name, spec);
  }

  // The vectors one after the other, widened.
  DeviceMatrix LoadVectors(const Names& names) {
    int64_t length = 0;
    for (const std::string& name : names) length += specs_.at(name).Columns();
    DeviceMatrix vectors(backend_, 1, length);
    const DeviceArray<int32_t> only_row(backend_, std::vector<int32_t>{0});
    float* next = vectors.view().data;
    for (const std::string& name : names) {
      const DeviceWeights stored = LoadStacked({name});
      const int64_t columns = stored.view().columns;
      backend_.Gather(stored.view(), only_row.data(),
                      {.data = next, .rows = 1, .columns = columns});
      next += columns;
    }
    return vectors;
  }

  DeviceWeights LoadStacked(const Names& names) {
    int64_t rows = 0;
    for (const std::string& name : names) rows += specs_.at(name).Rows();
    const TensorSpec& first = specs_.at(names.front());
    DeviceWeights weights(backend_, source_.TypeOf(first), rows, first.Columns());
    int64_t row = 0;
    for (const std::string& name : names) {
      const TensorSpec& spec = specs_.at(name);
      source_.Load(spec, weights, row);
      row += spec.Rows();
      progress_("loading the weights", loaded_ += spec.Rows() * spec.Columns(), total_);
    }
    return weights;
  }

  LayerWeights LoadLayer(int64_t layer) {
    return {
        .attention_gain = LoadVectors({LayerTensor(layer, "input_layernorm.weight")}),
        .qkv = LoadLinear(layer, {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}),
        .attention_out = LoadLinear(layer, {"self_attn.o_proj"}),
        .feed_forward_gain = LoadVectors({LayerTensor(layer, "post_attention_layernorm.weight")}),
        .gate_up = LoadLinear(layer, {"mlp.gate_proj", "mlp.up_proj"}),
        .down = LoadLinear(layer, {"mlp.down_proj"})};
  }

 private:
  Linear LoadLinear(int64_t layer, std::initializer_list<std::string_view> projections) {
    Names weights;
    Names biases;
    for (const std::string_view projection : projections) {
      weights.push_back(LayerTensor(layer, projection) + ".weight");
      biases.push_back(LayerTensor(layer, projection) + ".bias");
    }
    Linear linear{.weights = LoadStacked(weights)};
    if (specs_.contains(biases.front())) linear.bias = LoadVectors(biases);
    return linear;
  }

  Backend& backend_;
  const ModelSource& source_;
  const Progress& progress_;
  std::map<std::string, TensorSpec> specs_;
  int64_t total_;
  int64_t loaded_ = 0;
};

}  // namespace

ModelWeights LoadWeights(Backend& backend, const ModelSource& source, const Progress& progress) {
  Loader loader(backend, source, progress);
  ModelWeights weights{.config = source.config(),
                       .embedding = {.weights = loader.LoadStacked({kEmbeddingTensor})},
                       .final_gain = loader.LoadVectors({kFinalNormTensor})};
  for (int64_t layer = 0; layer < weights.config.layers; ++layer) {
    weights.layers.push_back(loader.LoadLayer(layer));
  }
  if (!weights.config.tied_embeddings) {
    weights.untied_head = Linear{.weights = loader.LoadStacked({kHeadTensor})};
  }
  return weights;
}

Digest DigestWeights(Backend& backend, const ModelWeights& weights) {
  Sha256 hash;
  const auto add = [&](const Tensor& tensor) {
    hash.Add(BytesOf(backend.FingerprintRows(tensor)));
  };
  add(weights.embedding.weights.view());
  for (const LayerWeights& layer : weights.layers) {
    add(layer.attention_gain.view().AsTensor());
    add(layer.feed_forward_gain.view().AsTensor());
    for (const Linear* linear : {&layer.qkv, &layer.attention_out, &layer.gate_up, &layer.down}) {
      add(linear->weights.view());
      if (linear->bias) add(linear->bias->view().AsTensor());
    }
  }
  add(weights.final_gain.view().AsTensor());
  if (weights.untied_head) add(weights.untied_head->weights.view());
  return hash.Finish();
}

}  // namespace reprofarm
