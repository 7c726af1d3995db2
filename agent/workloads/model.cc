#include "agent/model/generation.h"
#include "agent/workloads/workload.h"

namespace reprofarm {
namespace {

v1::Transcript TranscriptOf(const Generation& generation) {
  v1::Transcript transcript;
  for (const GeneratedSequence& sequence : generation.sequences) {
    v1::Continuation& continuation = *transcript.add_continuations();
    continuation.mutable_tokens()->Add(sequence.tokens.begin(), sequence.tokens.end());
    continuation.mutable_fingerprints()->Add(sequence.fingerprints.begin(),
                                             sequence.fingerprints.end());
  }
  return transcript;
}

class ModelWorkload final : public Workload {
 public:
  ModelWorkload(DeviceModel& model, const v1::ModelCase& spec, const v1::Variation& variation,
                const Progress& progress)
      : model_(model),
        request_{.new_tokens = spec.new_tokens(),
                 .stop_tokens = {spec.stop_tokens().begin(), spec.stop_tokens().end()},
                 .batch = variation.batch(),
                 .prefill_chunk = variation.prefill_chunk(),
                 .use_cache = !variation.no_cache(),
                 .progress = progress} {
    for (const v1::Prompt& prompt : spec.prompts()) {
      request_.prompts.emplace_back(prompt.tokens().begin(), prompt.tokens().end());
    }
    MakeRoom(model, request_);
  }

  std::string Library() const override { return model_.multiplier().Library(); }

  Digest InputDigest() override { return model_.DigestWeights(request_.progress); }

  // One pass over one token, whose logits nobody reads. A model that streams is too slow to need
  // it.
  double WarmUp() override {
    if (model_.StreamedLayers() > 0) return 0;
    Decoder decoder(model_, {.rows = 1, .sequences = 1, .positions = 1, .slots = kKeyBlock}, {});
    return model_.backend().Time([&] {
      decoder.Forward(
          {.tokens = {0}, .places = {{.position = 0, .first_slot = 0}}, .logit_rows = {0}});
    });
  }

  double Execute(Drill& drill, Tally& tally) override {
    drill.BeginExecution();
    GenerationRequest request = request_;
    request.on_logits = [&](int64_t /*sequence*/, int64_t /*step*/, const Matrix& logits) {
      drill.Corrupt(model_.backend(), logits);
    };
    const Generation generation = Generate(model_, request);
    tally.AddDigest(generation.CombinedDigest());
    tally.AddTranscript(TranscriptOf(generation));
    return generation.microseconds;
  }

 private:
  DeviceModel& model_;
  GenerationRequest request_;
};

}  // namespace

std::unique_ptr<Workload> MakeModelWorkload(DeviceModel& model, const v1::ModelCase& spec,
                                            const v1::Variation& variation,
                                            const Progress& progress) {
  return std::make_unique<ModelWorkload>(model, spec, variation, progress);
}

}  // namespace reprofarm
