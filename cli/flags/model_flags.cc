#include "cli/flags/model_flags.h"

#include <array>
#include <charconv>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/format/printable.h"
#include "proto/limits.h"

namespace reprofarm {
namespace {

// Token ids need no tokenizer; without one, the new tokens have no text.
std::unique_ptr<Tokenizer> OpenTokenizer(const ModelDescription& model, bool is_needed) {
  try {
    return model.OpenTokenizer();
  } catch (const Error& error) {
    if (is_needed) throw;
    if (error.kind() != ErrorKind::kNotFound)
      std::cerr << Cat("No text is shown: ", Printable(error.what()), '\n');
    return nullptr;
  }
}

}  // namespace

void PromptedModel::WarnIfStreamed() const {
  if (model->StreamedLayers() == 0) return;
  std::cerr << Cat(model->StreamedLayers(), " of ", model->config().layers,
                   " layers do not fit on the device and stream through it, which is slow\n");
}

void PromptedModel::Describe(double microseconds, nlohmann::ordered_json& result) const {
  result["arithmetic"] = model->arithmetic().name;
  DescribeArchitecture(*backend, result);
  result["streamed_layers"] = model->StreamedLayers();
  result["microseconds"] = microseconds;
}

void ModelFlags::Declare(Flags& flags) {
  flags.Text("--model", "MODEL", "A folder, a hub name, or seeded:SHAPE", model_).Required();
  flags.Integer("--seed", "Of a seeded model's weights", seed_, 0, INT64_MAX);
  prompts_.Declare(flags);
  device_.Declare(flags);
  device_.DeclareArithmetic(flags);
  flags.Integer("--batch", "Sequences computed together (default: as many as fit)", batch_, 1,
                kMaxDimension);
  flags.Integer("--prefill-chunk", "The most tokens of a sequence in one pass; 0 for all",
                prefill_chunk_, 0, kMaxDimension);
}

PromptedModel ModelFlags::Open(int64_t new_tokens) {
  prompts_.Read();
  if (seed_ != 0 && !IsSeeded(model_)) {
    throw BadInput("--seed is for seeded: models",
                   new_tokens > 0 ? "; sampling takes --sampling-seed" : "");
  }
  PromptedModel opened{.backend = device_.Open()};
  const NamedModel named = Find();
  if (new_tokens > 0 || prompts_.NeedsTokenizer()) {
    opened.tokenizer = OpenTokenizer(*named.source, prompts_.NeedsTokenizer());
  }
  opened.prompts = prompts_.Encode(named, opened.tokenizer.get(), new_tokens);
  opened.model = std::make_unique<DeviceModel>(*opened.backend, named.source, device_.arithmetic());
  return opened;
}

NamedModel ModelFlags::Find() const {
  ProgressLine line;
  return OpenNamedModel(prompts_.WithNeeds(
      {.name = model_, .seed = static_cast<uint64_t>(seed_), .progress = line.AsProgress()}));
}

nlohmann::ordered_json LogprobsJson(const std::vector<float>& logprobs) {
  return std::vector<double>(logprobs.begin(), logprobs.end());
}

std::string LogprobsText(const std::vector<float>& logprobs) {
  std::vector<std::string> numbers;
  for (const float value : logprobs) {
    std::array<char, 32> text{};
    numbers.emplace_back(text.data(), std::to_chars(text.begin(), text.end(), value).ptr);
  }
  return Join(numbers, ",");
}

}  // namespace reprofarm
