// Opens Hugging Face checkpoints, and checks their tensors against config.json.
#include <algorithm>
#include <set>

#include "base/format/hex.h"
#include "base/log.h"
#include "model/checkpoint/decoder_weights.h"
#include "model/checkpoint/file_hash.h"
#include "model/checkpoint/safetensors.h"
#include "model/checkpoint/source.h"
#include "model/checkpoint/weight_files.h"
#include "model/config/model_json.h"

namespace reprofarm {
namespace {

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

// As in transformers, generation_config.json decides if it exists, even if it names no token.
Tokens ReadStopTokens(const Path& folder) {
  const bool has_own_file = IsListed(folder / "generation_config.json");
  const JsonValue settings = ReadModelJson(
      folder / (has_own_file ? "generation_config.json" : "config.json"), kMaxConfigBytes);
  std::optional<JsonValue> value = settings.Find("eos_token_id");
  if (!value && !has_own_file) {
    if (const auto text = settings.Find("text_config")) value = text->Find("eos_token_id");
  }
  if (!value) return {};
  std::set<int32_t> ids;
  for (const JsonValue& id : value->IsList() ? value->Items() : std::vector{*value}) {
    ids.insert(static_cast<int32_t>(id.Integer(INT32_MIN, INT32_MAX)));
  }
  return {ids.lower_bound(0), ids.end()};
}

std::vector<SafetensorsFile> OpenShards(const Path& folder, const WeightFiles& files) {
  std::vector<SafetensorsFile> shards;
  for (const auto& [file, tensors] : files.tensors_by_file) {
    const SafetensorsFile& shard = shards.emplace_back(folder / file);
    for (const std::string& tensor : tensors) shard.Get(tensor);
  }
  return shards;
}

std::unique_ptr<Adapter> OpenAdapter(const Path& folder, const Path& separate) {
  if (!IsListed(folder / kAdapterConfigFile)) {
    return separate.empty() ? nullptr : std::make_unique<Adapter>(separate);
  }
  if (separate.empty()) return std::make_unique<Adapter>(folder);
  throw BadInput(folder.string(), ": has an adapter of its own; merge that into it first");
}

// Implements the methods that need no weights. `Base` is ModelDescription or ModelSource.
template <typename Base>
class CheckpointFolder : public Base {
 public:
  CheckpointFolder(const Path& folder, const Path& adapter)
      : folder_(folder),
        tokenizer_((!adapter.empty() && IsListed(adapter / kTokenizerFile) ? adapter : folder) /
                   kTokenizerFile),
        stated_config_(ReadModelConfig(folder)),
        format_(ReadWeightFormat(folder)),
        adapter_(OpenAdapter(folder, adapter)) {}

  const ModelConfig& config() const override { return stated_config_; }

  Digest ContentHash(const Progress& progress) const final {
    std::string text = CanonicalText(stated_config_);
    for (const Digest& hash : WeightHashes(progress)) text += Cat("file=", Hex(hash), '\n');
    const std::string format = format_ == nullptr ? "" : format_->CanonicalText();
    if (!format.empty()) text += Cat("format=", format, '\n');
    if (adapter_ != nullptr) text += adapter_->CanonicalText(progress);
    return Sha256::Of(text);
  }

  std::unique_ptr<Tokenizer> OpenTokenizer() const final {
    if (!IsListed(tokenizer_)) {
      throw Error(ErrorKind::kNotFound, tokenizer_.string(),
                  " is missing; add it, or give token ids in place of text");
    }
    return ParseTokenizer(ReadModelJson(tokenizer_));
  }

  Tokens StopTokens() const final { return ReadStopTokens(folder_); }
  bool HasAdapter() const final { return adapter_ != nullptr; }

 protected:
  // Returns the SHA-256 of each weight file, in the order of the files' names.
  virtual std::vector<Digest> WeightHashes(const Progress& progress) const = 0;

  // Either of these may be null.
  const WeightFormat* format() const { return format_.get(); }
  const Adapter* adapter() const { return adapter_.get(); }

 private:
  Path folder_;
  Path tokenizer_;
  ModelConfig stated_config_;
  std::unique_ptr<WeightFormat> format_;
  std::unique_ptr<Adapter> adapter_;
};

class CheckpointWithoutWeights final : public CheckpointFolder<ModelDescription> {
 public:
  CheckpointWithoutWeights(const Path& folder, const std::map<std::string, Digest>& weight_hashes,
                           const Path& adapter_folder)
      : CheckpointFolder(folder, adapter_folder) {
    for (const auto& [name, hash] : weight_hashes) hashes_.push_back(hash);
  }

 private:
  std::vector<Digest> WeightHashes(const Progress& /*progress*/) const override { return hashes_; }

  std::vector<Digest> hashes_;
};

class Checkpoint final : public CheckpointFolder<ModelSource> {
 public:
  Checkpoint(const Path& folder, const Path& adapter_folder)
      : CheckpointFolder(folder, adapter_folder),
        files_(ListWeightFiles(folder)),
        shards_(OpenShards(folder, files_)),
        weights_(CheckpointFolder::config(), {.shards = shards_,
                                              .listing = folder / files_.listing,
                                              .format = format(),
                                              .adapter = adapter()}) {}

  const ModelConfig& config() const override { return weights_.config(); }

  DType TypeOf(const TensorSpec& tensor) const override { return weights_.TypeOf(tensor); }

  void Load(const TensorSpec& tensor, Backend& backend, const Tensor& to) const override {
    weights_.Load(tensor, backend, to);
  }

 private:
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

  WeightFiles files_;
  std::vector<SafetensorsFile> shards_;
  DecoderWeights weights_;
};

}  // namespace

std::unique_ptr<ModelSource> OpenCheckpoint(const Path& folder, const Path& adapter) {
  return std::make_unique<Checkpoint>(folder, adapter);
}

std::unique_ptr<ModelDescription> DescribeCheckpoint(
    const Path& folder, const std::map<std::string, Digest>& weight_hashes, const Path& adapter) {
  return std::make_unique<CheckpointWithoutWeights>(folder, weight_hashes, adapter);
}

}  // namespace reprofarm
