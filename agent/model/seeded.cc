#include <algorithm>
#include <bit>
#include <cctype>
#include <map>

#include "agent/model/source.h"
#include "base/format.h"

namespace reprofarm {
namespace {

constexpr RopeSettings Llama3Rope(float factor) {
  return {.theta = 5e5F,
          .scaling = RopeScaling::kLlama3,
          .factor = factor,
          .low_frequency_factor = 1,
          .high_frequency_factor = 4,
          .original_context = 8192};
}

// A shape's numbers are part of its digests, so they never change. `tiny` is no published model:
// none of its widths is a multiple of a tile's.
const std::map<std::string, ModelConfig>& Shapes() {
  // Layers, hidden, feed-forward, {query heads, key heads, head size}, vocabulary, positions,
  // epsilon, RoPE, tied.
  static const std::map<std::string, ModelConfig> kShapes = {
      {"tiny", {2, 144, 328, {6, 2, 24}, 509, 8192, 1e-5F, {}, false}},
      {"smollm2-135m", {30, 576, 1536, {9, 3, 64}, 49152, 8192, 1e-5F, {.theta = 1e5F}, true}},
      {"llama-3.2-1b", {16, 2048, 8192, {32, 8, 64}, 128256, 131072, 1e-5F, Llama3Rope(32), true}},
      {"llama-3.2-3b", {28, 3072, 8192, {24, 8, 128}, 128256, 131072, 1e-5F, Llama3Rope(32), true}},
      {"llama-3.1-8b",
       {32, 4096, 14336, {32, 8, 128}, 128256, 131072, 1e-5F, Llama3Rope(8), false}},
  };
  return kShapes;
}

// With no vocabulary to go by, a text's tokens are its bytes, and tokens have no text.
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
  SeededModel(const ModelConfig& config, uint64_t seed) : config_(config), seed_(seed) {
    for (const TensorSpec& tensor : ModelTensors(config)) {
      streams_.emplace(tensor.name, streams_.size());
    }
  }

  const ModelConfig& config() const override { return config_; }

  Digest ContentHash(const Progress& /*progress*/) const override {
    return Sha256::Of(Cat(CanonicalText(config_), "seed=", seed_, '\n'));
  }

  std::unique_ptr<Tokenizer> OpenTokenizer() const override {
    return std::make_unique<ByteTokenizer>();
  }

  DType TypeOf(const TensorSpec& /*tensor*/) const override { return DType::kBf16; }

  // Gains are near 1 and weights near 1 / sqrt(K), which keeps activations in range at any depth.
  void Load(const TensorSpec& tensor, DeviceWeights& weights, int64_t first_row) const override {
    const auto k_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(tensor.Columns())));
    const int exponent = tensor.shape.size() == 1 ? 1 : 2 - (k_bits / 2);
    weights.GenerateRows(first_row, tensor.Rows(),
                         Generator::For(seed_, streams_.at(tensor.name), exponent));
  }

 private:
  ModelConfig config_;
  uint64_t seed_;
  std::map<std::string, uint64_t> streams_;
};

}  // namespace

std::unique_ptr<ModelSource> OpenSeededModel(std::string_view model, uint64_t seed) {
  std::string shape(model.substr(model.find(':') + 1));
  std::ranges::transform(shape, shape.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto found = Shapes().find(shape);
  if (found != Shapes().end()) return std::make_unique<SeededModel>(found->second, seed);
  std::vector<std::string> names;
  for (const auto& [name, config] : Shapes()) names.push_back(name);
  throw Error(ErrorKind::kNotFound, "unknown seeded shape \"", shape, '"', Suggest(shape, names));
}

}  // namespace reprofarm
