// Seeded models, whose weights are generated from a seed.
#include <algorithm>
#include <bit>
#include <map>

#include "base/embedded.h"
#include "base/format/encoding.h"
#include "base/format/suggest.h"
#include "model/checkpoint/source.h"

namespace reprofarm {
namespace {

// This file holds a config.json for each shape. Its numbers affect digests, so they never change.
// The tiny shapes match no published model: none of their widths is a multiple of a tile's.
constexpr const char* kShapesFile = "model/config/shapes.json";

// A seeded model has no vocabulary, so each byte of a text is a token, and tokens decode to
// nothing.
class ByteTokenizer final : public Tokenizer {
 public:
  Tokens Encode(std::string_view text) const override {
    Tokens tokens;
    for (const unsigned char byte : text) tokens.push_back(byte);
    return tokens;
  }
  std::string Decode(const Tokens& /*tokens*/) const override { return ""; }
};

class SeededModel final : public ModelSource {
 public:
  SeededModel(ModelConfig config, uint64_t seed) : config_(std::move(config)), seed_(seed) {
    for (const TensorSpec& tensor : ModelTensors(config_)) {
      streams_.emplace(tensor.Key(), streams_.size());
    }
  }

  const ModelConfig& config() const override { return config_; }

  Digest ContentHash(const Progress& /*progress*/) const override {
    return Sha256::Of(Cat(CanonicalText(config_), "seed=", seed_, '\n'));
  }

  std::unique_ptr<Tokenizer> OpenTokenizer() const override {
    return std::make_unique<ByteTokenizer>();
  }

  Tokens StopTokens() const override { return {}; }

  DType TypeOf(const TensorSpec& /*tensor*/) const override { return DType::kBf16; }

  // Gains are near 1 and weights near 1 / sqrt(K), which keeps activations in range at any depth.
  void Load(const TensorSpec& tensor, Backend& backend, const Tensor& to) const override {
    const auto k_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(tensor.columns)));
    const int vector_exponent = tensor.is_bias ? -2 : 1;
    const int exponent = tensor.is_matrix ? 2 - (k_bits / 2) : vector_exponent;
    backend.Generate(Generator::For(seed_, streams_.at(tensor.Key()), exponent), to);
  }

 private:
  ModelConfig config_;
  uint64_t seed_;
  std::map<std::pair<std::string, int64_t>, uint64_t> streams_;
};

}  // namespace

std::unique_ptr<ModelSource> OpenSeededModel(std::string_view model, uint64_t seed) {
  const std::string shape = LowerCase(model.substr(model.find(':') + 1));
  std::vector<std::string> names;
  for (const auto& [name, config] :
       JsonValue::Parse(EmbeddedFile(kShapesFile), kShapesFile).Members()) {
    if (name == shape) return std::make_unique<SeededModel>(ParseModelConfig(config), seed);
    names.push_back(name);
  }
  throw Error(ErrorKind::kNotFound, "unknown seeded shape \"", shape, '"', Suggest(shape, names));
}

}  // namespace reprofarm
