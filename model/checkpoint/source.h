// Where a model comes from: a checkpoint on disk, or a seed.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/crypto.h"
#include "base/progress.h"
#include "kernels/memory.h"
#include "model/config/tensors.h"
#include "model/tokenizer/tokenizer.h"

namespace reprofarm {

// The part of a model that is needed to submit a run, which excludes the weights themselves.
class ModelDescription {
 public:
  ModelDescription() = default;
  ModelDescription(const ModelDescription&) = delete;
  ModelDescription& operator=(const ModelDescription&) = delete;
  virtual ~ModelDescription() = default;

  virtual const ModelConfig& config() const = 0;
  // Hashes the config's canonical text and the weights. For a checkpoint it may read every byte.
  virtual Digest ContentHash(const Progress& progress) const = 0;
  virtual std::unique_ptr<Tokenizer> OpenTokenizer() const = 0;
  // The end-of-sequence tokens, ascending.
  virtual Tokens StopTokens() const = 0;
  virtual bool HasAdapter() const { return false; }
};

// A model whose weights can be loaded.
class ModelSource : public ModelDescription {
 public:
  // These take one of ModelTensors(config()).
  virtual DType TypeOf(const TensorSpec& tensor) const = 0;
  // Fills `to`, which has the tensor's shape, and its type or FP32. Only a small part is held on
  // the host at a time.
  virtual void Load(const TensorSpec& tensor, Backend& backend, const Tensor& to) const = 0;
};

// Opens a Hugging Face checkpoint and checks all but the weights' values. Throws
// ErrorKind::kBadInput with the file and the cause. An adapter in `folder` is applied, and so is
// one in the folder `adapter`, unless that path is empty. A model cannot have both.
std::unique_ptr<ModelSource> OpenCheckpoint(const Path& folder, const Path& adapter = {});

// Describes a checkpoint whose weight files, but for an adapter's, are known only by their SHA-256.
std::unique_ptr<ModelDescription> DescribeCheckpoint(
    const Path& folder, const std::map<std::string, Digest>& weight_hashes,
    const Path& adapter = {});

inline bool IsSeeded(std::string_view model) { return model.starts_with("seeded:"); }

// `model` is "seeded:SHAPE": published dimensions with generated BF16 weights.
std::unique_ptr<ModelSource> OpenSeededModel(std::string_view model, uint64_t seed);

}  // namespace reprofarm
