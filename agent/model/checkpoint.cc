#include <algorithm>
#include <set>

#include "agent/model/safetensors.h"
#include "agent/model/source.h"
#include "base/format.h"

namespace reprofarm {
namespace {

constexpr const char* kSingleFile = "model.safetensors";
constexpr const char* kIndexFile = "model.safetensors.index.json";

// A dangling link counts, so that opening it explains what is missing.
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
      return BadInput(folder.string(), ": has shards but no ", kIndexFile, "; download it too");
    }
    if (name.starts_with("consolidated") || name.starts_with("pytorch_model") ||
        name.ends_with(".gguf")) {
      hint = Cat("; ", name, " is in another format, so save the model with transformers");
    }
  }
  return BadInput(folder.string(), ": has neither ", kSingleFile, " nor ", kIndexFile, hint);
}

// Opens the files that transformers would, and no others.
std::vector<SafetensorsFile> OpenShards(const Path& folder) {
  std::vector<SafetensorsFile> shards;
  if (IsListed(folder / kSingleFile)) {
    shards.emplace_back(folder / kSingleFile);
    return shards;
  }
  if (!IsListed(folder / kIndexFile)) throw NoWeights(folder);
  std::map<std::string, std::vector<std::string>> tensors_by_file;
  for (const auto& [tensor, file] :
       JsonValue::Read(folder / kIndexFile).Get("weight_map").Members()) {
    const Path name = file.String();
    if (name.is_absolute() || std::ranges::find(name, "..") != name.end()) {
      throw file.Bad("the shard \"", file.String(), "\" lies outside the model's folder");
    }
    tensors_by_file[file.String()].push_back(tensor);
  }
  for (const auto& [file, tensors] : tensors_by_file) {
    const SafetensorsFile& shard = shards.emplace_back(folder / file);
    for (const std::string& tensor : tensors) shard.Get(tensor);
  }
  return shards;
}

// Old checkpoints store these, and transformers computes them again.
bool IsIgnoredBuffer(std::string_view name) {
  return name.ends_with(".rotary_emb.inv_freq") || name.ends_with(".position_ids");
}

class Checkpoint final : public ModelSource {
 public:
  explicit Checkpoint(const Path& folder)
      : folder_(folder),
        config_(ParseModelConfig(JsonValue::Read(folder / "config.json"))),
        shards_(OpenShards(folder)) {
    IndexTensors();
    ResolveTying();
    CheckTensors();
  }

  const ModelConfig& config() const override { return config_; }

  Digest ContentHash(const Progress& progress) const override {
    constexpr int64_t kPiece = int64_t{4} << 20;
    int64_t total = 0;
    for (const SafetensorsFile& shard : shards_) total += shard.file().size();
    int64_t done = 0;
    std::string text = CanonicalText(config_);
    for (const SafetensorsFile& shard : shards_) {
      Sha256 hash;
      for (int64_t offset = 0; offset < shard.file().size(); offset += kPiece) {
        const int64_t count = std::min(kPiece, shard.file().size() - offset);
        hash.Add(shard.file().Read(offset, count));
        progress("hashing the weights", done += count, total);
      }
      text += Cat("file=", Hex(hash.Finish()), '\n');
    }
    return Sha256::Of(text);
  }

  std::unique_ptr<Tokenizer> OpenTokenizer() const override {
    const Path path = folder_ / "tokenizer.json";
    if (!IsListed(path)) {
      throw Error(ErrorKind::kNotFound, path.string(),
                  " is missing; add it, or give token ids in place of text");
    }
    return ParseTokenizer(JsonValue::Read(path));
  }

  DType TypeOf(const TensorSpec& tensor) const override {
    const Location& location = locations_.at(tensor.name);
    return location.shard->FloatType(*location.tensor);
  }

  void Load(const TensorSpec& tensor, DeviceWeights& weights, int64_t first_row) const override {
    const Location& location = locations_.at(tensor.name);
    if (TypeOf(tensor) != weights.view().dtype) {
      throw location.Bad("is ", location.tensor->type,
                         ", unlike the layer's other projections of the same input");
    }
    location.shard->Upload(*location.tensor, weights, first_row);
  }

 private:
  struct Location {
    const SafetensorsFile* shard;
    const StoredTensor* tensor;

    Error Bad(const auto&... parts) const {
      return BadInput(shard->file().path().string(), ": tensor \"", tensor->name, "\" ", parts...);
    }
  };

  void IndexTensors() {
    for (const SafetensorsFile& shard : shards_) {
      for (const auto& [name, tensor] : shard.tensors()) {
        const Location location{.shard = &shard, .tensor = &tensor};
        if (!IsIgnoredBuffer(name) && !locations_.emplace(name, location).second) {
          throw location.Bad("is in another shard too");
        }
      }
    }
  }

  // As in transformers 5: either tensor of a tied pair serves for both, and two stay two.
  void ResolveTying() {
    if (!config_.tied_embeddings || !locations_.contains(kHeadTensor)) return;
    if (locations_.contains(kEmbeddingTensor)) {
      config_.tied_embeddings = false;
    } else {
      locations_.emplace(kEmbeddingTensor, locations_.extract(kHeadTensor).mapped());
    }
  }

  void CheckTensors() const {
    std::set<std::string> expected;
    for (const TensorSpec& spec : ModelTensors(config_)) {
      const auto found = locations_.find(spec.name);
      if (found == locations_.end()) {
        throw BadInput((folder_ / (shards_.size() == 1 ? kSingleFile : kIndexFile)).string(),
                       ": tensor \"", spec.name, "\" is missing, and config.json calls for it");
      }
      TypeOf(spec);
      if (found->second.tensor->shape != spec.shape) {
        throw found->second.Bad("has shape ", ShapeText(found->second.tensor->shape),
                                ", but config.json calls for ", ShapeText(spec.shape));
      }
      expected.insert(spec.name);
    }
    for (const auto& [name, location] : locations_) {
      if (!expected.contains(name)) throw location.Bad("is no part of the model in config.json");
    }
  }

  Path folder_;
  ModelConfig config_;
  std::vector<SafetensorsFile> shards_;
  std::map<std::string, Location> locations_;
};

}  // namespace

std::unique_ptr<ModelSource> OpenCheckpoint(const Path& folder) {
  return std::make_unique<Checkpoint>(folder);
}

}  // namespace reprofarm
