// Opens Hugging Face checkpoints, and checks their tensors against config.json.
#include <algorithm>
#include <set>

#include "base/format/hex.h"
#include "base/log.h"
#include "model/checkpoint/file_hash.h"
#include "model/checkpoint/safetensors.h"
#include "model/checkpoint/source.h"
#include "model/checkpoint/weight_files.h"
#include "model/config/model_json.h"

namespace reprofarm {
namespace {

// Whether the path exists. A dangling link counts, so that opening it reports what is missing.
bool IsListed(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

Error NoWeights(const Path& folder) {
  std::string hint;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("model-") && name.ends_with(".safetensors")) {
      return BadInput(folder.string(), ": has shards but no ", kWeightIndexFile,
                      "; download it too");
    }
    if (name.starts_with("consolidated") || name.starts_with("pytorch_model") ||
        name.ends_with(".gguf")) {
      hint = Cat("; ", name, " is in another format, so save the model with transformers");
    }
  }
  return BadInput(folder.string(), ": has neither ", kSingleWeightFile, " nor ", kWeightIndexFile,
                  hint);
}

WeightFiles ListWeightFiles(const Path& folder) {
  std::optional<WeightFiles> files =
      PickWeightFiles(folder, [&](const std::string& name) { return IsListed(folder / name); });
  if (!files) throw NoWeights(folder);
  if (files->listing == kSingleWeightFile && IsListed(folder / kWeightIndexFile)) {
    LogWarning((folder / kWeightIndexFile).string(), " is not read: as in transformers, ",
               kSingleWeightFile, " comes first");
  }
  return std::move(*files);
}

// generation_config.json takes precedence.
Tokens ReadStopTokens(const Path& folder) {
  for (const char* file : {"generation_config.json", "config.json"}) {
    if (!IsListed(folder / file)) continue;
    const std::optional<JsonValue> value =
        ReadModelJson(folder / file, kMaxConfigBytes).Find("eos_token_id");
    if (!value) continue;
    std::set<int32_t> ids;
    for (const JsonValue& id : value->IsList() ? value->Items() : std::vector{*value}) {
      ids.insert(static_cast<int32_t>(id.Integer(INT32_MIN, INT32_MAX)));
    }
    return {ids.lower_bound(0), ids.end()};
  }
  return {};
}

// Implements the methods that need no weights. `Base` is ModelDescription or ModelSource.
template <typename Base>
class CheckpointFolder : public Base {
 public:
  explicit CheckpointFolder(const Path& folder)
      : folder_(folder), stated_config_(ReadModelConfig(folder)) {}

  const ModelConfig& config() const override { return stated_config_; }

  Digest ContentHash(const Progress& progress) const final {
    std::string text = CanonicalText(stated_config_);
    for (const Digest& hash : WeightHashes(progress)) text += Cat("file=", Hex(hash), '\n');
    return Sha256::Of(text);
  }

  std::unique_ptr<Tokenizer> OpenTokenizer() const final {
    const Path path = folder_ / "tokenizer.json";
    if (!IsListed(path)) {
      throw Error(ErrorKind::kNotFound, path.string(),
                  " is missing; add it, or give token ids in place of text");
    }
    return ParseTokenizer(ReadModelJson(path));
  }

  Tokens StopTokens() const final { return ReadStopTokens(folder_); }

 protected:
  // Returns the SHA-256 of each weight file, in the order of the files' names.
  virtual std::vector<Digest> WeightHashes(const Progress& progress) const = 0;

 private:
  Path folder_;
  ModelConfig stated_config_;
};

class CheckpointWithoutWeights final : public CheckpointFolder<ModelDescription> {
 public:
  CheckpointWithoutWeights(const Path& folder, const std::map<std::string, Digest>& weight_hashes)
      : CheckpointFolder(folder) {
    for (const auto& [name, hash] : weight_hashes) hashes_.push_back(hash);
  }

 private:
  std::vector<Digest> WeightHashes(const Progress& /*progress*/) const override { return hashes_; }

  std::vector<Digest> hashes_;
};

class Checkpoint final : public CheckpointFolder<ModelSource> {
 public:
  explicit Checkpoint(const Path& folder)
      : CheckpointFolder(folder), config_(CheckpointFolder::config()) {
    const WeightFiles files = ListWeightFiles(folder);
    for (const auto& [file, tensors] : files.tensors_by_file) {
      const SafetensorsFile& shard = shards_.emplace_back(folder / file);
      for (const std::string& tensor : tensors) shard.Get(tensor);
    }
    IndexTensors();
    ResolveTying();
    CheckTensors(folder / files.listing);
  }

  const ModelConfig& config() const override { return config_; }

  DType TypeOf(const TensorSpec& tensor) const override {
    const Location& location = locations_.at(tensor.storage[0].name);
    return location.shard->FloatType(*location.tensor);
  }

  void Load(const TensorSpec& tensor, Backend& backend, const Tensor& to) const override {
    const Location& location = locations_.at(tensor.storage[0].name);
    if (TypeOf(tensor) != to.dtype) {
      throw location.Bad("is ", location.tensor->type,
                         ", unlike the layer's other projections of the same input");
    }
    if (tensor.storage[0].is_transposed) {
      location.shard->UploadTransposed(*location.tensor, backend, to);
    } else {
      location.shard->Upload(*location.tensor, backend, to);
    }
    location.shard->CheckUnchanged();
  }

 private:
  struct Location {
    const SafetensorsFile* shard;
    const StoredTensor* tensor;

    Error Bad(const auto&... parts) const {
      return BadInput(shard->file().path().string(), ": tensor \"", tensor->name, "\" ", parts...);
    }
  };

  std::vector<Digest> WeightHashes(const Progress& progress) const override {
    int64_t total = 0;
    for (const SafetensorsFile& shard : shards_) total += shard.file().size();
    std::vector<Digest> hashes;
    int64_t before = 0;
    for (const SafetensorsFile& shard : shards_) {
      hashes.push_back(CachedFileHash(shard.file(), [&](std::string_view, int64_t done, int64_t) {
        progress("hashing the weights", before + done, total);
      }));
      shard.CheckUnchanged();
      before += shard.file().size();
    }
    return hashes;
  }

  // Maps full tensor names to their shards. A model that was saved without its head lacks the
  // prefix.
  void IndexTensors() {
    const std::string_view prefix = TensorPrefix(config_.family);
    for (const SafetensorsFile& shard : shards_) {
      for (const auto& [name, tensor] : shard.tensors()) {
        const Location location{.shard = &shard, .tensor = &tensor};
        const bool is_whole = name == kHeadTensor || name.starts_with(prefix);
        const std::string whole_name = is_whole ? name : Cat(prefix, name);
        if (!IsUnusedTensor(whole_name) && !locations_.emplace(whole_name, location).second) {
          throw location.Bad("is in the checkpoint twice");
        }
      }
    }
  }

  // As in transformers 5, if only one tensor of a tied pair is stored, it serves for both. If both
  // are stored, they are not tied.
  void ResolveTying() {
    if (!config_.tied_embeddings || !locations_.contains(kHeadTensor)) return;
    const std::string embedding = OuterTensors(config_).front().storage[0].name;
    if (locations_.contains(embedding)) {
      config_.tied_embeddings = false;
    } else {
      locations_.emplace(embedding, locations_.extract(kHeadTensor).mapped());
    }
  }

  void CheckTensors(const Path& listing) const {
    std::set<std::string> expected;
    for (const TensorSpec& spec : ModelTensors(config_)) {
      const auto found = locations_.find(spec.storage[0].name);
      if (found == locations_.end()) {
        throw BadInput(listing.string(), ": tensor \"", spec.storage[0].name,
                       "\" is missing, and config.json calls for it");
      }
      TypeOf(spec);
      if (found->second.tensor->shape != spec.storage[0].shape) {
        throw found->second.Bad("has shape ", ShapeText(found->second.tensor->shape),
                                ", but config.json calls for ", ShapeText(spec.storage[0].shape));
      }
      expected.insert(spec.storage[0].name);
    }
    for (const auto& [name, location] : locations_) {
      if (!expected.contains(name)) throw location.Bad("is no part of the model in config.json");
    }
  }

  ModelConfig config_;  // The stated config, as ResolveTying corrected it.
  std::vector<SafetensorsFile> shards_;
  std::map<std::string, Location> locations_;
};

}  // namespace

std::unique_ptr<ModelSource> OpenCheckpoint(const Path& folder) {
  return std::make_unique<Checkpoint>(folder);
}

std::unique_ptr<ModelDescription> DescribeCheckpoint(
    const Path& folder, const std::map<std::string, Digest>& weight_hashes) {
  return std::make_unique<CheckpointWithoutWeights>(folder, weight_hashes);
}

}  // namespace reprofarm
