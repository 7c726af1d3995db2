// What `generate` and `score` share: the flags for a model, its prompts, its device and its
// batches.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "cli/flags/device_flags.h"
#include "cli/flags/prompt_flags.h"
#include "cli/progress_line.h"
#include "model/engine/device_model.h"

namespace reprofarm {

// A model on its device, and the prompts for it.
struct PromptedModel {
  // Loads the weights for a GenerationRequest or a ScoringRequest, and says if they do not all fit.
  template <typename Request>
  void Load(Request request) const {
    {
      ProgressLine line;
      request.progress = line.AsProgress();
      MakeRoom(*model, request);
    }
    WarnIfStreamed();
  }
  void WarnIfStreamed() const;

  // Adds to a JSON result how it was computed.
  void Describe(double microseconds, nlohmann::ordered_json& result) const;

  std::unique_ptr<Backend> backend;
  std::unique_ptr<DeviceModel> model;
  std::unique_ptr<Tokenizer> tokenizer;  // It may be null if no prompt needs it.
  std::vector<Tokens> prompts;
};

class ModelFlags {
 public:
  void Declare(Flags& flags);

  // The model must be able to continue each prompt by `new_tokens` tokens. If there are any, their
  // text is wanted, so the tokenizer is opened even for prompts that are token ids.
  PromptedModel Open(int64_t new_tokens);

  int64_t batch() const { return batch_; }
  int64_t prefill_chunk() const { return prefill_chunk_; }

 private:
  NamedModel Find() const;

  std::string model_;
  int64_t seed_ = 0;
  PromptFlags prompts_;
  DeviceFlags device_;
  int64_t batch_ = 0;
  int64_t prefill_chunk_ = 0;
};

// Both give digits that read back as the same floats. JSON has them as the equal doubles.
nlohmann::ordered_json LogprobsJson(const std::vector<float>& logprobs);
std::string LogprobsText(const std::vector<float>& logprobs);

}  // namespace reprofarm
