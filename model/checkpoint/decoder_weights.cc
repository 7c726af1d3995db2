#include "model/checkpoint/decoder_weights.h"

#include <algorithm>

namespace reprofarm {
namespace {

TensorIndex IndexDecoder(const ModelConfig& config, const CheckpointFiles& files) {
  DecoderNames names(config);
  for (const SafetensorsFile& shard : files.shards) {
    for (const auto& [name, tensor] : shard.tensors()) names.Observe(name);
  }
  TensorIndex index(files.listing);
  for (const SafetensorsFile& shard : files.shards) {
    for (const auto& [stored_name, tensor] : shard.tensors()) {
      const std::optional<std::string> name = names.Translate(stored_name);
      if (!name || (files.format != nullptr && IsActivationTensor(*name))) continue;
      if (!IsUnusedTensor(config, *name)) index.Add(*name, {.file = &shard, .stored = &tensor});
    }
  }
  return index;
}

// Makes a reader for each stored tensor, from the checkpoint's tensors and the adapter's.
class ReaderMaker {
 public:
  ReaderMaker(const ModelConfig& config, const CheckpointFiles& files)
      : format_(files.format), index_(IndexDecoder(config, files)) {
    if (files.adapter != nullptr) adapter_.emplace(*files.adapter, config);
  }

  // Returns whether a tied embedding and head stay one tensor. As in transformers 5, if only one of
  // them is stored, it serves for both. If both are stored, they are not tied.
  bool Tie(const std::string& embedding) {
    const bool has_head = index_.HasAnyBelow(ModuleOf(kHeadTensor));
    if (has_head && index_.HasAnyBelow(ModuleOf(embedding))) return false;
    stand_ins_.insert(has_head ? std::pair(embedding, std::string(kHeadTensor))
                               : std::pair(std::string(kHeadTensor), embedding));
    if (!adapter_) return true;
    adapter_->Tie(embedding, kHeadTensor);
    return !adapter_->Changes(embedding) && !adapter_->Changes(kHeadTensor);
  }

  // Returns null if the checkpoint does not store the tensor in this way.
  std::shared_ptr<const RowReader> Make(const Storage& storage) {
    Storage stored = storage;
    if (stand_ins_.contains(storage.name)) stored.name = stand_ins_.at(storage.name);
    std::shared_ptr<const RowReader> reader = MakeForBase(stored);
    return reader != nullptr && adapter_ ? adapter_->Apply(storage, std::move(reader)) : reader;
  }

  Error Missing(const std::string& name) const {
    for (const std::string& other :
         {ModuleOf(name) + ".qweight", name + "_packed", name + "_blocks"}) {
      if (const std::optional<FileTensor> tensor = index_.Find(other)) {
        return tensor->Bad("is quantised, but no quantization_config in config.json describes it");
      }
    }
    return index_.Missing(name, "config.json");
  }

  void RefuseRest() const {
    index_.RefuseRest("is no part of the model in config.json");
    if (adapter_) adapter_->RefuseRest();
  }

 private:
  std::unique_ptr<RowReader> MakeForBase(const Storage& storage) {
    if (format_ != nullptr) {
      if (std::unique_ptr<RowReader> reader = format_->Open(storage, index_)) return reader;
    }
    const std::optional<FileTensor> tensor = index_.TakeIfAny(storage.name);
    if (!tensor) return nullptr;
    std::unique_ptr<RowReader> reader = ReadPlainRows(*tensor, storage.is_transposed);
    tensor->ExpectShape(storage.shape);
    return reader;
  }

  const WeightFormat* format_;
  TensorIndex index_;
  std::optional<AdapterTensors> adapter_;
  std::map<std::string, std::string> stand_ins_;  // For a tensor that is stored under another name.
};

}  // namespace

DecoderWeights::DecoderWeights(ModelConfig stated, const CheckpointFiles& files)
    : config_(std::move(stated)) {
  ReaderMaker maker(config_, files);
  if (config_.tied_embeddings) {
    config_.tied_embeddings = maker.Tie(OuterTensors(config_).front().storage.front().name);
  }
  const auto is_stored = [&](const Storage& storage) {
    if (readers_.contains(storage.name)) return true;
    std::shared_ptr<const RowReader> reader = maker.Make(storage);
    return reader != nullptr && readers_.emplace(storage.name, std::move(reader)).second;
  };
  for (const TensorSpec& tensor : ModelTensors(config_)) {
    if (std::ranges::find_if(tensor.storage, is_stored) == tensor.storage.end()) {
      throw maker.Missing(tensor.storage.front().name);
    }
  }
  maker.RefuseRest();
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

const Storage& DecoderWeights::StorageOf(const TensorSpec& tensor) const {
  for (const Storage& storage : tensor.storage) {
    if (readers_.contains(storage.name)) return storage;
  }
  throw Error(ErrorKind::kInternal, "the model has no tensor ", tensor.storage.front().name);
}

}  // namespace reprofarm
