// Matches the tensors that a config calls for with those in a checkpoint's files.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "model/checkpoint/adapter/adapter.h"
#include "model/checkpoint/quantized/format.h"

namespace reprofarm {

// What these refer to must outlive the weights.
struct CheckpointFiles {
  std::span<const SafetensorsFile> shards;
  Path listing;                          // The file that lists their tensors.
  const WeightFormat* format = nullptr;  // Null unless the checkpoint is quantised.
  const Adapter* adapter = nullptr;
};

class DecoderWeights {
 public:
  // Checks all but the weights' values, and throws ErrorKind::kBadInput for a tensor that is
  // missing, extra or misshapen.
  DecoderWeights(ModelConfig stated, const CheckpointFiles& files);

  // Returns the stated config, with embeddings untied if the head differs from them.
  const ModelConfig& config() const { return config_; }

  // These are as in ModelSource.
  DType TypeOf(const TensorSpec& tensor) const;
  void Load(const TensorSpec& tensor, Backend& backend, const Tensor& to) const;

 private:
  const Storage& StorageOf(const TensorSpec& tensor) const;

  ModelConfig config_;
  std::map<std::string, std::shared_ptr<const RowReader>> readers_;  // By the name in Storage.
};

}  // namespace reprofarm
