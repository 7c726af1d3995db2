// Where a model's weights come from: a checkpoint on disk, or a seed.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "agent/model/config.h"
#include "agent/model/tokenizer.h"
#include "base/crypto.h"
#include "base/progress.h"
#include "kernels/memory.h"

namespace reprofarm {

class ModelSource {
 public:
  ModelSource() = default;
  ModelSource(const ModelSource&) = delete;
  ModelSource& operator=(const ModelSource&) = delete;
  virtual ~ModelSource() = default;

  virtual const ModelConfig& config() const = 0;
  // Of the config's canonical text and the weights. For a checkpoint it reads every byte.
  virtual Digest ContentHash(const Progress& progress) const = 0;
  virtual std::unique_ptr<Tokenizer> OpenTokenizer() const = 0;

  // These take one of ModelTensors(config()).
  virtual DType TypeOf(const TensorSpec& tensor) const = 0;
  // Fills the tensor's rows of `weights`, from `first_row` on.
  virtual void Load(const TensorSpec& tensor, DeviceWeights& weights, int64_t first_row) const = 0;
};

// Opens a Hugging Face checkpoint and checks all but the weights' values. Throws
// ErrorKind::kBadInput with the file and the cause.
std::unique_ptr<ModelSource> OpenCheckpoint(const Path& folder);

inline bool IsSeeded(std::string_view model) { return model.starts_with("seeded:"); }

// `model` is "seeded:SHAPE": published dimensions with generated BF16 weights.
std::unique_ptr<ModelSource> OpenSeededModel(std::string_view model, uint64_t seed);

}  // namespace reprofarm
