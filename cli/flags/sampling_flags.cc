#include "cli/flags/sampling_flags.h"

#include <charconv>
#include <utility>

#include "base/error.h"

namespace reprofarm {
namespace {

constexpr int64_t kMaxSampledSequences = int64_t{1} << 20;
constexpr int64_t kMaxRepeatedTokens = int64_t{1} << 28;

float ParseSetting(const std::string& text) {
  double value = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (status != std::errc() || *end != '\0')
    throw BadInput('"', text, "\" is not a number such as 0.8");
  return NarrowSetting(value);
}

}  // namespace

void SamplingFlags::Declare(Flags& flags) {
  flags.Add("--temperature", "T", "Sample at this temperature (default: 0, which is greedy)",
            [this](const std::string& text) {
              sampling_.temperature = ParseSetting(text);
              CheckSampling({.temperature = sampling_.temperature});
            });
  const auto add = [&](const std::string& name, const std::string& placeholder,
                       const std::string& help, const Flags::Reader& read) {
    flags.Add(name, placeholder, help, [this, name, read](const std::string& text) {
      read(text);
      needs_temperature_ = name;
    });
  };
  add("--top-k", "N", "Sample among the N likeliest tokens (default: 0, for all)",
      [this](const std::string& text) {
        sampling_.top_k = ParseInteger(text, 0, kMaxSampledTokens);
      });
  add("--top-p", "P", "Then among the fewest that have this much probability (default: 1)",
      [this](const std::string& text) {
        sampling_.top_p = ParseSetting(text);
        CheckSampling({.temperature = 1, .top_p = sampling_.top_p});
      });
  add("--sampling-seed", "N", "Of the sampling's noise (default: 0)",
      [this](const std::string& text) { sampling_.seed = ParseInteger(text, 0, INT64_MAX); });
  add("--samples", "N", "Independent samples of each prompt (default: 1)",
      [this](const std::string& text) { samples_ = ParseInteger(text, 1, kMaxSampledSequences); });
}

void SamplingFlags::Check() const {
  if (sampling_.IsGreedy() && !needs_temperature_.empty()) {
    throw BadInput(needs_temperature_, " needs a --temperature above 0; without one, decoding is ",
                   "greedy");
  }
}

void SamplingFlags::Apply(GenerationRequest& request) const {
  request.sampling = sampling_;
  if (sampling_.IsGreedy()) return;
  int64_t tokens = 0;
  for (const Tokens& prompt : request.prompts) tokens += std::ssize(prompt);
  if (samples_ > 1 && (std::ssize(request.prompts) * samples_ > kMaxSampledSequences ||
                       tokens * samples_ > kMaxRepeatedTokens)) {
    throw BadInput("--samples may make at most ", kMaxSampledSequences, " sequences, with ",
                   kMaxRepeatedTokens, " prompt tokens in all");
  }
  for (const Tokens& prompt : std::exchange(request.prompts, {})) {
    for (int64_t sample = 0; sample < samples_; ++sample) {
      request.prompts.push_back(prompt);
      request.sample_numbers.push_back(sample);
    }
  }
}

}  // namespace reprofarm
