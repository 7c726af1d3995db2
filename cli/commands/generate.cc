#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/format/hex.h"
#include "base/format/printable.h"
#include "cli/commands/commands.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/sampling_flags.h"
#include "cli/progress_line.h"
#include "model/checkpoint/safetensors.h"
#include "model/engine/generation.h"
#include "proto/cases/case.h"
#include "report/json.h"

namespace reprofarm {
namespace {

using Json = nlohmann::ordered_json;

class GenerateCommand final : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "generate",
        .summary = "Continue prompts with no farm, and print each sequence's digest",
        .example =
            "reprofarm generate --model seeded:tiny --tokens 1,2,3 --new-tokens 8 --device cpu"};
  }

  void Declare(Flags& flags) override {
    model_.Declare(flags);
    flags
        .Integer("--new-tokens", "The most tokens to add to each prompt", new_tokens_, 1,
                 kMaxNewTokens)
        .Required();
    flags.Switch("--ignore-eos", "Go on past end-of-sequence tokens", ignore_eos_);
    flags.Switch("--no-cache", "Compute the whole sequence again at each step", no_cache_);
    sampling_.Declare(flags);
    flags.Switch("--logprobs", "Give the log-probability of each new token", wants_logprobs_);
    flags.Text("--logits-out", "FILE", "Write logits [sequences, steps, vocabulary] as safetensors",
               logits_file_);
    flags.Json(json_);
  }

  ExitCode Run() override {
    sampling_.Check();
    if (!logits_file_.empty()) CheckWritable(logits_file_);
    const PromptedModel opened = model_.Open(new_tokens_);
    GenerationRequest request{.prompts = opened.prompts,
                              .new_tokens = new_tokens_,
                              .wants_logprobs = wants_logprobs_,
                              .batch = model_.batch(),
                              .prefill_chunk = model_.prefill_chunk(),
                              .use_cache = !no_cache_};
    if (!ignore_eos_) request.stop_tokens = opened.model->source().StopTokens();
    sampling_.Apply(request);
    opened.Load(request);
    Print(request, Decode(*opened.model, request), opened);
    return ExitCode::kPass;
  }

 private:
  Generation Decode(DeviceModel& model, GenerationRequest request) const {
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

  void Print(const GenerationRequest& request, const Generation& generation,
             const PromptedModel& opened) const {
    Json sequences = Json::array();
    std::string report;
    for (size_t i = 0; i < generation.sequences.size(); ++i) {
      const GeneratedSequence& sequence = generation.sequences[i];
      const std::string text = opened.tokenizer ? opened.tokenizer->Decode(sequence.tokens) : "";
      const std::string digest = Hex(sequence.SequenceDigest());
      sequences.push_back({{"prompt_tokens", request.prompts[i]},
                           {"tokens", sequence.tokens},
                           {"text", text},
                           {"digest", digest}});
      report +=
          Cat(digest, "  ", text.empty() ? Join(sequence.tokens, ",") : Printable(text), '\n');
      if (!request.sampling.IsGreedy()) sequences.back()["sample"] = request.sample_numbers[i];
      if (!wants_logprobs_) continue;
      sequences.back()["logprobs"] = LogprobsJson(sequence.logprobs);
      report += Cat("  logprobs: ", LogprobsText(sequence.logprobs), '\n');
    }
    Json result = {{"sequences", sequences}, {"digest", Hex(generation.CombinedDigest())}};
    opened.Describe(generation.microseconds, result);
    std::cout << (json_ ? JsonText(result) : report);
  }

  ModelFlags model_;
  int64_t new_tokens_ = 0;
  bool ignore_eos_ = false;
  bool no_cache_ = false;
  SamplingFlags sampling_;
  bool wants_logprobs_ = false;
  std::string logits_file_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeGenerateCommand() { return std::make_unique<GenerateCommand>(); }

}  // namespace reprofarm
