#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands/commands.h"
#include "cli/flags/model_flags.h"
#include "model/engine/scoring.h"
#include "report/json.h"

namespace reprofarm {
namespace {

class ScoreCommand final : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "score",
        .summary = "Print the log-probability of each given token after the first, with no farm",
        .example = "reprofarm score --model seeded:tiny --tokens 1,2,3 --device cpu"};
  }

  void Declare(Flags& flags) override {
    model_.Declare(flags);
    flags.Json(json_);
  }

  ExitCode Run() override {
    const PromptedModel opened = model_.Open(/*new_tokens=*/0);
    Print(Compute(opened), opened);
    return ExitCode::kPass;
  }

 private:
  Scores Compute(const PromptedModel& opened) const {
    ScoringRequest request{.sequences = opened.prompts,
                           .batch = model_.batch(),
                           .prefill_chunk = model_.prefill_chunk()};
    opened.Load(request);
    ProgressLine line;
    request.progress = line.AsProgress();
    return Score(*opened.model, request);
  }

  void Print(const Scores& scores, const PromptedModel& opened) const {
    if (!json_) {
      for (const std::vector<float>& row : scores.logprobs) std::cout << LogprobsText(row) << '\n';
      return;
    }
    nlohmann::ordered_json result;
    for (size_t i = 0; i < scores.logprobs.size(); ++i) {
      result["sequences"].push_back(
          {{"tokens", opened.prompts[i]}, {"logprobs", LogprobsJson(scores.logprobs[i])}});
    }
    opened.Describe(scores.microseconds, result);
    std::cout << JsonText(result);
  }

  ModelFlags model_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeScoreCommand() { return std::make_unique<ScoreCommand>(); }

}  // namespace reprofarm
