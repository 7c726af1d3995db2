#include "tests/fuzz/targets.h"

#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "agent/programs/npy.h"
#include "base/system/environment.h"
#include "cli/config/toml_reader.h"
#include "cli/prompts/prompts_file.h"
#include "cli/suite/suite_file.h"
#include "kernels/reference/reference_backend.h"
#include "model/checkpoint/row_reader.h"
#include "model/engine/batch_plan.h"
#include "model/engine/generation.h"
#include "proto/cases/case.h"
#include "tests/fuzz/quantized_sample.h"

namespace reprofarm {
namespace {

void Require(bool condition, const char* otherwise) {
  if (!condition) throw std::logic_error(otherwise);
}

// WriteFile would wait for the disk, and so would writing over a file.
Path Put(const Path& path, std::string_view contents) {
  std::filesystem::remove(path);
  std::ofstream file(path, std::ios::binary);
  Require((file << contents).flush().good(), "cannot write to the temporary folder");
  return path;
}

template <typename Work>
bool IsTaken(Work work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInternal || error.kind() == ErrorKind::kDevice) throw;
    return false;
  }
}

void FeedSafetensors(const Path& folder, std::string_view input) {
  const SafetensorsFile file(Put(folder / "input.safetensors", input));
  ReferenceBackend backend;
  for (const auto& [name, tensor] : file.tensors()) {
    Require(tensor.offset + tensor.bytes <= std::ssize(input), "a tensor lies outside its file");
    if (tensor.type != "F32" && tensor.type != "BF16" && tensor.type != "F16") continue;
    const int64_t elements = std::ssize(file.ReadFloats(tensor));
    if (elements == 0) continue;
    const int64_t n = tensor.shape.empty() ? 1 : tensor.shape.front();
    const int64_t k = elements / n;
    file.Upload(tensor, backend, DeviceWeights(backend, file.FloatType(tensor), n, k).view());
    if (tensor.shape.size() < 2) continue;
    const int64_t width = tensor.shape[tensor.shape.size() - 2];
    ReadPlainRows({.file = &file, .stored = &tensor}, /*is_transposed=*/true)
        ->Upload(0, backend, DeviceWeights(backend, DType::kF32, elements / width, width).view());
  }
  if (!file.tensors().contains("expected")) return;
  const QuantizedSample sample(file, folder);
  const StoredTensor& expected = file.Get("expected");
  const int64_t k = expected.shape.back();
  const int64_t n = std::ssize(file.ReadFloats(expected)) / k;
  sample.reader->Upload(0, backend, DeviceWeights(backend, sample.reader->type(), n, k).view());
}

void FeedNpy(const Path& folder, std::string_view input) {
  const std::optional<StoredTensor> tensor = ReadNpy(InputFile(Put(folder / "input.npy", input)));
  Require(!tensor || tensor->offset + tensor->bytes == std::ssize(input),
          "an array does not end with its file");
}

class GeneratedModel final : public ModelSource {
 public:
  explicit GeneratedModel(ModelConfig config) : config_(std::move(config)) {}

  const ModelConfig& config() const override { return config_; }
  Digest ContentHash(const Progress& /*progress*/) const override {
    return Sha256::Of(CanonicalText(config_));
  }
  std::unique_ptr<Tokenizer> OpenTokenizer() const override { return nullptr; }
  Tokens StopTokens() const override { return {}; }
  DType TypeOf(const TensorSpec& /*tensor*/) const override { return DType::kF32; }
  void Load(const TensorSpec& tensor, Backend& backend, const Tensor& to) const override {
    backend.Generate(Generator::For(0, tensor.Key().first.size(), -2), to);
  }

 private:
  ModelConfig config_;
};

// Every config gets a plan for its longest sequence. A small one also decodes.
void FeedConfig(const Path& /*folder*/, std::string_view input) {
  constexpr int64_t kMostDecodedParameters = 20'000;
  const auto source =
      std::make_shared<GeneratedModel>(ParseModelConfig(JsonValue::Parse(input, "config.json")));
  const ModelConfig& config = source->config();
  source->ContentHash(NoProgress);
  for (const RopeConfig& rope : config.ropes) MakeRopeTable(rope.settings, rope.size, 3);
  ReferenceBackend backend;
  DeviceModel model(backend, source, kDefaultArithmetic);
  const BatchPlan plan =
      PlanBatches(model, {.prompts = {{0}, {0}}, .new_tokens = config.max_positions});
  Require(model.WeightsBytes() > 0 && plan.workspace_bytes > 0, "a count of bytes overflowed");
  if (CountParameters(config) <= kMostDecodedParameters) {
    Generate(model, {.prompts = {{0, 0}}, .new_tokens = 2});
  }
}

// The file is one of the texts, so that the tokenizer meets its own tokens.
void FeedTokenizer(const Path& /*folder*/, std::string_view input) {
  const auto tokenizer = ParseTokenizer(JsonValue::Parse(input, "tokenizer.json"));
  tokenizer->Decode({-1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, INT32_MAX});
  for (const std::string_view text : std::initializer_list<std::string_view>{
           "", " ", "ab  <s>aab I'LL 1234½\r\n\tb </s> ", "e\u0301\u0316 \u1100\u1161 ▁\U0001F600",
           input.substr(input.size() - std::min<size_t>(input.size(), 300))}) {
    IsTaken([&] { tokenizer->Decode(tokenizer->Encode(text)); });
  }
}

// Throws unless every path that the reader would follow is that of a file in the suite's folder.
void RefuseOtherPaths(const TomlValue& root) {
  if (const std::optional<TomlValue> products = root.Find("gemm")) {
    for (const TomlValue& table : products->Items()) {
      if (table.Find("tensors")) throw table.Bad("names a file");
    }
  }
  const std::optional<TomlValue> tables = root.Find("model");
  if (!tables) return;
  for (const TomlValue& table : tables->Items()) {
    const std::optional<TomlValue> model = table.Find("model");
    if (model && !IsSeeded(model->String())) throw model->Bad("is not seeded");
    const std::optional<TomlValue> file = table.Find("prompts_file");
    if (file && (!file->String().starts_with("prompts.") ||
                 file->String().find('/') != std::string::npos)) {
      throw file->Bad("is none of the target's files");
    }
  }
}

void FeedSuite(const Path& folder, std::string_view input) {
  RefuseOtherPaths(TomlValue::Parse(input, "suite.toml"));
  LoadSuite(Put(folder / "suite.toml", input), {});
}

void FeedPrompts(const Path& folder, std::string_view input) {
  static const std::unique_ptr<ModelSource> kModel = OpenSeededModel("seeded:tiny", 0);
  const auto read = [](const PromptsFile& file) {
    for (const Prompt& prompt : ReadPrompts(file)) {
      EncodePrompt(prompt, kModel->OpenTokenizer().get(), kModel->config(), 1);
    }
  };
  const Path path = Put(folder / "input.txt", input);
  IsTaken([&] { read({.path = path, .field = "prompt"}); });
  IsTaken([&] { read({.path = path, .field = "question", .limit = 2}); });
  IsTaken([&] { read({.path = path, .field = "a.0.b", .is_chat = true}); });
  // With no suffix, the contents decide the format.
  IsTaken([&] { read({.path = Put(folder / "input.gz", input)}); });
  read({.path = path});
}

}  // namespace

FuzzTargets::FuzzTargets() {
  const std::string cache = (folder_.path() / "cache").string();
  for (const auto& [name, value] : std::map<std::string, std::string>{
           {"HF_HUB_OFFLINE", "1"}, {"HF_HUB_CACHE", cache}, {"XDG_CACHE_HOME", cache}}) {
    const char* before = std::getenv(name.c_str());
    variables_before_[name] = before == nullptr ? std::nullopt : std::optional<std::string>(before);
    setenv(name.c_str(), value.c_str(), 1);
  }
  Put(folder_.path() / "prompts.txt", "one\ntwo\n");
  Put(folder_.path() / "prompts.jsonl", R"({"prompt": [1, 2], "question": "Why?"})");
}

FuzzTargets::~FuzzTargets() {
  for (const auto& [name, value] : variables_before_) {
    if (value) {
      setenv(name.c_str(), value->c_str(), 1);
    } else {
      unsetenv(name.c_str());
    }
  }
}

bool FuzzTargets::Feed(std::string_view target, std::string_view input) const {
  static const std::map<std::string_view, void (*)(const Path&, std::string_view)> kTargets = {
      {"safetensors", FeedSafetensors}, {"npy", FeedNpy},     {"config", FeedConfig},
      {"tokenizer", FeedTokenizer},     {"suite", FeedSuite}, {"prompts", FeedPrompts}};
  Require(kTargets.contains(target), "REPROFARM_FUZZ_TARGET names no target");
  return IsTaken([&] { kTargets.at(target)(folder_.path(), input); });
}

}  // namespace reprofarm

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const reprofarm::FuzzTargets kTargets;
  static const auto kTarget = reprofarm::FirstVariable({"REPROFARM_FUZZ_TARGET"});
  kTargets.Feed(kTarget ? kTarget->value : "", {reinterpret_cast<const char*>(data), size});
  return 0;
}
