// Matches the tensors that a config calls for with those in a checkpoint's files.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "model/checkpoint/row_reader.h"

namespace reprofarm {

class DecoderWeights {
 public:
  // Checks all but the weights' values, and throws ErrorKind::kBadInput for a tensor that is
  // missing, extra or misshapen. `listing` is the file that lists them. `shards` must outlive this.
  DecoderWeights(ModelConfig stated, const std::vector<SafetensorsFile>& shards,
                 const Path& listing);

  // Returns the stated config, with embeddings untied if the head differs from them.
  const ModelConfig& config() const { return config_; }

  // These are as in ModelSource.
  DType TypeOf(const TensorSpec& tensor) const;
  void Load(const TensorSpec& tensor, Backend& backend, const Tensor& to) const;

 private:
  void Bind(const TensorSpec& tensor, TensorIndex& index);
  const Storage& StorageOf(const TensorSpec& tensor) const;

  ModelConfig config_;
  std::map<std::string, std::shared_ptr<const RowReader>> readers_;  // By the name in Storage.
};

}  // namespace reprofarm
