#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/format/hex.h"
#include "base/format/printable.h"
#include "cli/commands/commands.h"
#include "cli/flags/device_flags.h"
#include "cli/flags/prompt_flags.h"
#include "cli/progress_line.h"
#include "model/checkpoint/named_model.h"
#include "model/checkpoint/safetensors.h"
#include "model/engine/generation.h"
#include "proto/cases/case.h"
#include "report/json.h"

namespace reprofarm {
namespace {

using Json = nlohmann::ordered_json;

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

class GenerateCommand final : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "generate",
        .summary = "Decode greedily with no farm, and print each sequence's digest",
        .example =
            "reprofarm generate --model seeded:tiny --tokens 1,2,3 --new-tokens 8 --device cpu"};
  }

  void Declare(Flags& flags) override {
    flags.Text("--model", "MODEL", "A folder, a hub name, or seeded:SHAPE", model_).Required();
    prompts_.Declare(flags);
    flags
        .Integer("--new-tokens", "The most tokens to add to each prompt", new_tokens_, 1,
                 kMaxNewTokens)
        .Required();
    flags.Switch("--ignore-eos", "Go on past end-of-sequence tokens", ignore_eos_);
    device_.Declare(flags);
    device_.DeclareArithmetic(flags);
    flags.Integer("--batch", "Sequences decoded together (default: as many as fit)", request_.batch,
                  1, kMaxDimension);
    flags.Integer("--prefill-chunk", "The most tokens of a sequence in one pass; 0 for all",
                  request_.prefill_chunk, 0, kMaxDimension);
    flags.Switch("--no-cache", "Compute the whole sequence again at each step", no_cache_);
    flags.Integer("--seed", "Of a seeded model's weights", seed_, 0, INT64_MAX);
    flags.Text("--logits-out", "FILE", "Write logits [sequences, steps, vocabulary] as safetensors",
               logits_file_);
    flags.Json(json_);
  }

  ExitCode Run() override {
    prompts_.Read();
    if (seed_ != 0 && !IsSeeded(model_))
      throw BadInput("--seed is for seeded: models; decoding is greedy");
    if (!logits_file_.empty()) CheckWritable(logits_file_);
    const std::unique_ptr<Backend> backend = device_.Open();
    const NamedModel named = OpenModel();
    const std::shared_ptr<const ModelSource>& source = named.source;
    const std::unique_ptr<Tokenizer> tokenizer = OpenTokenizer(*source, prompts_.NeedsTokenizer());
    request_.prompts = prompts_.Encode(named, tokenizer.get(), new_tokens_);
    request_.new_tokens = new_tokens_;
    request_.use_cache = !no_cache_;
    if (!ignore_eos_) request_.stop_tokens = source->StopTokens();
    DeviceModel model(*backend, source, device_.arithmetic());
    const Generation generation = Decode(model);
    Print(generation, tokenizer.get(), model);
    return ExitCode::kPass;
  }

 private:
  NamedModel OpenModel() const {
    ProgressLine line;
    return OpenNamedModel(prompts_.WithNeeds(
        {.name = model_, .seed = static_cast<uint64_t>(seed_), .progress = line.AsProgress()}));
  }

  Generation Decode(DeviceModel& model) const {
    GenerationRequest request = request_;
    {
      ProgressLine line;
      request.progress = line.AsProgress();
      MakeRoom(model, request);
    }
    if (model.StreamedLayers() > 0) {
      std::cerr << Cat(model.StreamedLayers(), " of ", model.config().layers,
                       " layers do not fit on the device and stream through it, which is slow\n");
    }
    ProgressLine line;
    request.progress = line.AsProgress();
    if (logits_file_.empty()) return Generate(model, request);

    // Steps after a sequence's end stay zero.
    const Shape shape = {std::ssize(request.prompts), new_tokens_, model.config().vocabulary};
    std::vector<float> all_logits(shape[0] * shape[1] * shape[2]);
    request.on_logits = [&](int64_t sequence, int64_t step, const Matrix& logits) {
      std::ranges::copy(Download(model.backend(), logits),
                        &all_logits[((sequence * shape[1]) + step) * shape[2]]);
    };
    Generation generation = Generate(model, request);
    WriteSafetensors(logits_file_, "logits", shape, all_logits);
    return generation;
  }

  void Print(const Generation& generation, const Tokenizer* tokenizer,
             const DeviceModel& model) const {
    Json sequences = Json::array();
    std::string report;
    for (size_t i = 0; i < generation.sequences.size(); ++i) {
      const GeneratedSequence& sequence = generation.sequences[i];
      const std::string text = tokenizer != nullptr ? tokenizer->Decode(sequence.tokens) : "";
      const std::string digest = Hex(sequence.SequenceDigest());
      sequences.push_back({{"prompt_tokens", request_.prompts[i]},
                           {"tokens", sequence.tokens},
                           {"text", text},
                           {"digest", digest}});
      report +=
          Cat(digest, "  ", text.empty() ? Join(sequence.tokens, ",") : Printable(text), '\n');
    }
    std::cout << (json_ ? JsonText(Json{{"sequences", sequences},
                                        {"digest", Hex(generation.CombinedDigest())},
                                        {"arithmetic", device_.arithmetic()},
                                        {"architecture", model.backend().info().architecture},
                                        {"streamed_layers", model.StreamedLayers()},
                                        {"microseconds", generation.microseconds}})
                        : report);
  }

  std::string model_;
  PromptFlags prompts_;
  int64_t new_tokens_ = 0;
  bool ignore_eos_ = false;
  DeviceFlags device_;
  GenerationRequest request_;
  bool no_cache_ = false;
  int64_t seed_ = 0;
  std::string logits_file_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeGenerateCommand() { return std::make_unique<GenerateCommand>(); }

}  // namespace reprofarm
