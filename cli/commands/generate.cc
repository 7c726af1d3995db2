#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <variant>

#include "agent/model/generation.h"
#include "agent/model/locate.h"
#include "agent/model/safetensors.h"
#include "cli/commands/commands.h"
#include "cli/device_flags.h"
#include "cli/terminal.h"
#include "proto/case.h"
#include "proto/json.h"

namespace reprofarm {
namespace {

using Json = nlohmann::ordered_json;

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
    flags.Text("--model", "MODEL", "A folder, a downloaded hub name, or seeded:SHAPE", model_)
        .Required();
    flags
        .Add("--prompt", "TEXT", "A prompt; repeatable",
             [this](const std::string& text) { prompts_.emplace_back(text); })
        .Repeatable();
    flags
        .Add("--tokens", "1,2,3", "A prompt as token ids; repeatable",
             [this](const std::string& text) {
               const std::vector<int64_t> ids = ParseIntegers(text, 0, INT32_MAX);
               prompts_.emplace_back(Tokens(ids.begin(), ids.end()));
             })
        .Repeatable();
    flags
        .Integer("--new-tokens", "How many tokens to add to each prompt", new_tokens_, 1,
                 kMaxNewTokens)
        .Required();
    device_.Declare(flags);
    device_.DeclareArithmetic(flags);
    flags.Integer("--batch", "Sequences decoded together (default: all)", request_.batch, 1,
                  kMaxDimension);
    flags.Integer("--prefill-chunk", "The most tokens of a sequence in one pass; 0 for all",
                  request_.prefill_chunk, 0, kMaxDimension);
    flags.Switch("--no-cache", "Compute the whole sequence again at each step", no_cache_);
    flags.Integer("--seed", "Of a seeded model's weights", seed_, 0, INT64_MAX);
    flags.Text("--logits-out", "FILE", "Write logits [sequences, steps, vocabulary] as safetensors",
               logits_file_);
    flags.Json(json_);
  }

  ExitCode Run() override {
    if (prompts_.empty()) throw BadInput("give at least one --prompt or --tokens");
    if (seed_ != 0 && !IsSeeded(model_))
      throw BadInput("--seed is for seeded: models; decoding is greedy");
    if (!logits_file_.empty()) CheckWritable(logits_file_);
    const NamedModel model = OpenNamedModel(model_, seed_, ".", {});
    const std::unique_ptr<Tokenizer> tokenizer = OpenTokenizer(*model.source);
    EncodePrompts(tokenizer.get(), model.source->config());
    const std::unique_ptr<Backend> backend = device_.Open();
    const Generation generation = Decode(*backend, *model.source);
    Print(generation, tokenizer.get(), backend->info());
    return ExitCode::kPass;
  }

 private:
  // Token ids need no tokenizer; without one, the new tokens have no text.
  std::unique_ptr<Tokenizer> OpenTokenizer(const ModelSource& source) const {
    try {
      return source.OpenTokenizer();
    } catch (const Error& error) {
      const auto is_text = [](const auto& prompt) {
        return std::holds_alternative<std::string>(prompt);
      };
      if (std::ranges::any_of(prompts_, is_text)) throw;
      if (error.kind() != ErrorKind::kNotFound)
        std::cerr << Cat("No text is shown: ", Printable(error.what()), '\n');
      return nullptr;
    }
  }

  void EncodePrompts(const Tokenizer* tokenizer, const ModelConfig& config) {
    for (const auto& prompt : prompts_) {
      const std::string* text = std::get_if<std::string>(&prompt);
      try {
        const Tokens tokens = text != nullptr ? tokenizer->Encode(*text) : std::get<Tokens>(prompt);
        CheckPrompt(config, tokens, new_tokens_);
        request_.prompts.push_back(tokens);
      } catch (const Error& error) {
        throw BadInput(text != nullptr ? "--prompt" : "--tokens", " (sequence ",
                       request_.prompts.size() + 1, "): ", error.what());
      }
    }
  }

  Generation Decode(Backend& backend, const ModelSource& source) {
    ProgressLine line;
    const ModelWeights weights = LoadWeights(backend, source, line.AsProgress());
    const Shape shape = {std::ssize(prompts_), new_tokens_, weights.config.vocabulary};
    std::vector<float> all_logits(logits_file_.empty() ? 0 : shape[0] * shape[1] * shape[2]);
    int64_t done = 0;
    GenerationRequest request = request_;
    request.new_tokens = new_tokens_;
    request.use_cache = !no_cache_;
    request.trace = [&](const TracePoint& point) {
      if (point.operation == "down") line.Show(Cat(done, " of ", shape[0] * shape[1], " tokens"));
    };
    request.on_logits = [&](int64_t sequence, int64_t step, const Matrix& logits) {
      ++done;
      if (all_logits.empty()) return;
      std::ranges::copy(Download(backend, logits),
                        &all_logits[((sequence * shape[1]) + step) * shape[2]]);
    };
    Generation generation = Generate(backend, weights, request);
    if (!logits_file_.empty()) WriteSafetensors(logits_file_, "logits", shape, all_logits);
    return generation;
  }

  void Print(const Generation& generation, const Tokenizer* tokenizer,
             const DeviceInfo& device) const {
    Json sequences = Json::array();
    std::string report;
    for (size_t i = 0; i < generation.sequences.size(); ++i) {
      const GeneratedSequence& sequence = generation.sequences[i];
      const std::string text = tokenizer != nullptr ? tokenizer->Decode(sequence.tokens) : "";
      sequences.push_back({{"prompt_tokens", request_.prompts[i]},
                           {"tokens", sequence.tokens},
                           {"text", text},
                           {"digest", Hex(sequence.digest)}});
      report += Cat(Hex(sequence.digest), "  ",
                    text.empty() ? Join(sequence.tokens, ",") : Printable(text), '\n');
    }
    std::cout << (json_ ? JsonText(Json{{"sequences", sequences},
                                        {"digest", Hex(generation.CombinedDigest())},
                                        {"arithmetic", device_.arithmetic()},
                                        {"architecture", device.architecture},
                                        {"microseconds", generation.microseconds}})
                        : report);
  }

  std::string model_;
  std::vector<std::variant<std::string, Tokens>> prompts_;
  int64_t new_tokens_ = 0;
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
