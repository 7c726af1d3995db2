// The decoding of prompts by a whole language model, greedy or sampled.
#include <filesystem>

#include "base/format/hex.h"
#include "base/format/printable.h"
#include "kernels/math/sampling.h"
#include "proto/cases/case.h"

namespace reprofarm {
namespace {

void CheckSamplingSettings(const v1::SamplingSettings& sampling) {
  if (!IsFinite(sampling.temperature()) || sampling.temperature() <= 0) {
    throw BadInput("a sampled case needs a finite temperature above 0");
  }
  CheckRange("top_k", sampling.top_k(), 0, kMaxSampledTokens);
  if (IsNan(sampling.top_p()) || sampling.top_p() <= 0 || sampling.top_p() > 1) {
    throw BadInput("a sampled case needs a top_p above 0 and at most 1; 1 keeps every token");
  }
}

class ModelCases final : public CaseKind {
 public:
  std::string Identity(const v1::Case& spec) const override {
    const v1::ModelCase& model = spec.model();
    std::string text = ArithmeticIdentity(spec);
    text += Cat("model=", Hex(model.content_hash()), "\nnew_tokens=", model.new_tokens(), '\n');
    text += Cat("stop=", Join(model.stop_tokens(), ","), '\n');
    if (const v1::SamplingSettings& sampling = model.sampling(); model.has_sampling()) {
      text += Cat("temperature=", BitsOf(sampling.temperature()), "\ntop_k=", sampling.top_k(),
                  "\ntop_p=", BitsOf(sampling.top_p()), "\nsampling_seed=", sampling.seed(), '\n');
    }
    for (const v1::Prompt& prompt : model.prompts()) {
      text += Cat("prompt=", Join(prompt.tokens(), ","), '\n');
    }
    return text;
  }

  std::string Name(const v1::Case& spec) const override {
    const v1::ModelCase& model = spec.model();
    // The start of the id tells apart cases that differ only in their prompts or their sampling.
    return Cat("model ", std::filesystem::path(model.model()).filename().string(), ' ',
               model.prompts_size(), 'x', model.new_tokens(),
               model.has_sampling() ? " sampled" : "", ArithmeticText(spec), " #",
               Hex(CaseId(spec).substr(0, 3)));
  }

  double Cost(const v1::Case& spec, const v1::Variation& variation) const override {
    const auto steps = static_cast<double>(spec.model().new_tokens());
    double rows = 0;
    for (const v1::Prompt& prompt : spec.model().prompts()) {
      const double length = prompt.tokens_size();
      rows += variation.no_cache() ? steps * (length + ((steps - 1) / 2)) : length + steps - 1;
    }
    return rows * static_cast<double>(spec.model().parameters());
  }

  void Check(const v1::Case& spec) const override {
    constexpr size_t kMaxModelNameBytes = 4096;
    const v1::ModelCase& model = spec.model();
    if (model.model().empty() || model.model().size() > kMaxModelNameBytes ||
        Printable(model.model()) != model.model()) {
      throw BadInput("a model's name must be plain text of 1 to ", kMaxModelNameBytes, " bytes");
    }
    if (model.content_hash().size() != kDigestBytes) throw BadInput("a model has no content hash");
    CheckRange("new_tokens", model.new_tokens(), 1, kMaxNewTokens);
    CheckRange("the number of stop tokens", model.stop_tokens_size(), 0, kMaxStopTokens);
    if (model.has_sampling()) CheckSamplingSettings(model.sampling());
    if (!model.commit().empty()) CheckName("a model's commit", model.commit());
    CheckRange("the number of parameters", model.parameters(), 1, kMaxElements);
    CheckRange("the number of prompts", model.prompts_size(), 1, kMaxSuiteTokens);
    for (const v1::Prompt& prompt : model.prompts()) {
      CheckRange("the length of a prompt", prompt.tokens_size(), 1, kMaxSuiteTokens);
    }
  }

  int64_t OutputRows(const v1::Case& spec, int64_t sequence) const override {
    const v1::ModelCase& model = spec.model();
    if (sequence < 0 || sequence >= model.prompts_size()) return 0;
    return model.prompts(static_cast<int>(sequence)).tokens_size() + model.new_tokens() - 1;
  }

  bool IsUsersProgram() const override { return false; }
  bool GeneratesTokens() const override { return true; }
  bool HasTranscript(const v1::Case& spec) const override {
    return spec.model().prompts_size() * spec.model().new_tokens() <= kMaxTranscriptSteps;
  }
};

}  // namespace

const CaseKind& ModelKind() {
  static const ModelCases kKind;
  return kKind;
}

}  // namespace reprofarm
