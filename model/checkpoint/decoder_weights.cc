#include "model/checkpoint/decoder_weights.h"

#include <algorithm>

namespace reprofarm {
namespace {

TensorIndex IndexDecoder(const ModelConfig& config, const std::vector<SafetensorsFile>& shards,
                         const Path& listing) {
  DecoderNames names(config);
  for (const SafetensorsFile& shard : shards) {
    for (const auto& [name, tensor] : shard.tensors()) names.Observe(name);
  }
  TensorIndex index(listing);
  for (const SafetensorsFile& shard : shards) {
    for (const auto& [stored_name, tensor] : shard.tensors()) {
      const std::optional<std::string> name = names.Translate(stored_name);
      if (name && !IsUnusedTensor(*name)) index.Add(*name, {.file = &shard, .stored = &tensor});
    }
  }
  return index;
}

}  // namespace

DecoderWeights::DecoderWeights(ModelConfig stated, const std::vector<SafetensorsFile>& shards,
                               const Path& listing)
    : config_(std::move(stated)) {
  TensorIndex index = IndexDecoder(config_, shards, listing);
  // As in transformers 5, if only one tensor of a tied pair is stored, it serves for both. If both
  // are stored, they are not tied.
  if (config_.tied_embeddings && index.Has(kHeadTensor)) {
    const Storage embedding = OuterTensors(config_).front().storage.front();
    if (index.Has(embedding.name)) {
      config_.tied_embeddings = false;
    } else {
      index.Add(embedding.name, index.Take(kHeadTensor));
    }
  }
  for (const TensorSpec& tensor : ModelTensors(config_)) Bind(tensor, index);
  index.RefuseRest("is no part of the model in config.json");
}

DType DecoderWeights::TypeOf(const TensorSpec& tensor) const {
  return readers_.at(StorageOf(tensor).name)->type();
}

void DecoderWeights::Load(const TensorSpec& tensor, Backend& backend, const Tensor& to) const {
  const Storage& storage = StorageOf(tensor);
  const RowReader& reader = *readers_.at(storage.name);
  if (to.dtype != reader.type() && to.dtype != DType::kF32) throw UnexpectedType(to.dtype);
  reader.Upload(storage.first_row, backend, to);
}

void DecoderWeights::Bind(const TensorSpec& tensor, TensorIndex& index) {
  const auto found = std::ranges::find_if(
      tensor.storage, [&](const Storage& storage) { return index.Has(storage.name); });
  const Storage& storage = found == tensor.storage.end() ? tensor.storage.front() : *found;
  if (readers_.contains(storage.name)) return;
  const FileTensor stored = index.Take(storage.name);
  readers_[storage.name] = ReadPlainRows(stored, storage.is_transposed);
  stored.ExpectShape(storage.shape);
}

const Storage& DecoderWeights::StorageOf(const TensorSpec& tensor) const {
  for (const Storage& storage : tensor.storage) {
    if (readers_.contains(storage.name)) return storage;
  }
  throw Error(ErrorKind::kInternal, "the model has no tensor ", tensor.storage.front().name);
}

}  // namespace reprofarm
