#include "agent/model/generation.h"
#include "agent/workloads/workload.h"

namespace reprofarm {
namespace {

class ModelWorkload final : public Workload {
 public:
  ModelWorkload(Backend& backend, const ModelWeights& weights, const v1::ModelCase& model,
                const v1::Variation& variation)
      : backend_(backend),
        weights_(weights),
        request_{.new_tokens = model.new_tokens(),
                 .batch = variation.batch(),
                 .prefill_chunk = variation.prefill_chunk(),
                 .use_cache = !variation.no_cache()} {
    for (const v1::Prompt& prompt : model.prompts()) {
      request_.prompts.emplace_back(prompt.tokens().begin(), prompt.tokens().end());
    }
  }

  Digest InputDigest() override { return DigestWeights(backend_, weights_); }

  // One pass over one token, whose logits nobody reads.
  double WarmUp() override {
    Decoder decoder(backend_, weights_,
                    {.rows = 1, .logit_rows = 1, .positions = 1, .slots = kKeyBlock}, nullptr);
    return backend_.Time([&] {
      decoder.Forward(
          {.tokens = {0}, .places = {{.position = 0, .first_slot = 0}}, .logit_rows = {0}});
    });
  }

  Execution Execute(const Drill& drill) override {
    GenerationRequest request = request_;
    request.trace = [&](const TracePoint& point) {
      if (point.operation == kLogitsOperation) drill.Corrupt(backend_, point.output);
    };
    const Generation generation = Generate(backend_, weights_, request);
    return {.digest = generation.CombinedDigest(), .microseconds = generation.microseconds};
  }

 private:
  Backend& backend_;
  const ModelWeights& weights_;
  GenerationRequest request_;
};

}  // namespace

std::unique_ptr<Workload> MakeModelWorkload(Backend& backend, const ModelWeights& weights,
                                            const v1::ModelCase& model,
                                            const v1::Variation& variation) {
  return std::make_unique<ModelWorkload>(backend, weights, model, variation);
}

}  // namespace reprofarm
