// Executes a case that is a model.
#include <algorithm>

#include "agent/probes/mismatch_capture.h"
#include "agent/probes/token_tracer.h"
#include "agent/workloads/workload.h"
#include "model/engine/generation.h"
#include "proto/cases/case.h"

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

// Returns the gap between the two largest logits.
float Margin(std::vector<float> logits) {
  if (logits.size() < 2 || !std::ranges::all_of(logits, IsFinite)) return 0;
  std::partial_sort(logits.begin(), logits.begin() + 2, logits.end(), std::greater());
  return logits[0] - logits[1];
}

Sampling SamplingOf(const v1::ModelCase& spec) {
  if (!spec.has_sampling()) return {};
  const v1::SamplingSettings& settings = spec.sampling();
  return {.temperature = settings.temperature(),
          .top_k = settings.top_k(),
          .top_p = settings.top_p(),
          .seed = settings.seed()};
}

class ModelWorkload final : public TracedWorkload {
 public:
  ModelWorkload(DeviceModel& model, const v1::ModelCase& spec, const v1::Variation& variation,
                bool is_repeated, const Progress& progress)
      : model_(model),
        // Sampling is one more operation, after all of the decoder's.
        chunker_(spec, Decoder::OrdinalBound(model.config()) + (spec.has_sampling() ? 1 : 0)),
        request_{.new_tokens = spec.new_tokens(),
                 .stop_tokens = {spec.stop_tokens().begin(), spec.stop_tokens().end()},
                 .sampling = SamplingOf(spec),
                 .batch = variation.batch(),
                 .prefill_chunk = variation.prefill_chunk(),
                 .use_cache = !variation.no_cache(),
                 .progress = progress} {
    for (const v1::Prompt& prompt : spec.prompts()) {
      request_.prompts.emplace_back(prompt.tokens().begin(), prompt.tokens().end());
    }
    if (spec.has_sampling())
      token_tracer_.emplace(model.backend(), Decoder::OrdinalBound(model.config()),
                            model.arithmetic().name);
    MakeRoom(model, request_);
    if (is_repeated) capture_.emplace(model.backend());
  }

  std::string Library() const override { return model_.multiplier().Library(); }

  Digest InputDigest() override { return model_.DigestWeights(request_.progress); }

  bool HoldsInputs() const override { return model_.StreamedLayers() == 0; }

  // Runs one pass over one token. A model that streams its layers is too slow to need a warm-up.
  double WarmUp() override {
    if (model_.StreamedLayers() > 0) return 0;
    Decoder decoder(model_, {.rows = 1, .chunk = 1, .logit_rows = 1, .lengths = {1}}, {});
    return model_.backend().Time([&] {
      decoder.Forward({.tokens = {0}, .ids = {{.sequence = 0, .position = 0}}, .logit_rows = {0}});
    });
  }

  double Execute(Drill& drill, Tally& tally) override {
    GenerationRequest request = Begin(drill, {});
    uint64_t last_fingerprint = 0;
    request.on_fingerprint = [&](int64_t sequence, int64_t step, const Matrix& logits,
                                 uint64_t fingerprint) {
      if (!capture_) return;
      capture_->Compare(IdOf(sequence, step), logits, fingerprint);
      tally.AddKept(capture_->Take());
      last_fingerprint = fingerprint;
    };
    if (capture_ && token_tracer_) {
      request.on_token = [&, drill_token = request.on_token](int64_t sequence, int64_t step,
                                                             const Matrix& logits, const Draw& draw,
                                                             int32_t& token) {
        if (drill_token) drill_token(sequence, step, logits, draw, token);
        tally.AddKept(
            token_tracer_->Compare({IdOf(sequence, step), logits, draw}, last_fingerprint, token));
      };
    }
    const Generation generation = Generate(model_, request);
    tally.AddTranscript(TranscriptOf(generation));
    const Digest digest = generation.CombinedDigest();
    tally.AddDigest(digest);
    // An aimed flip may land on a value that nothing reads, or be rounded away.
    if (drill.is_aimed() && digest == UndisturbedDigest()) drill.DiscountHit();
    return generation.microseconds;
  }

  v1::Sighting Observe(Drill& drill, const Tracer& tracer) override {
    GenerationRequest request = Begin(drill, tracer);
    std::vector<std::vector<float>> margins(request.prompts.size());
    request.on_fingerprint = [&](int64_t sequence, int64_t, const Matrix& logits, uint64_t) {
      margins[sequence].push_back(Margin(Download(model_.backend(), logits)));
    };
    v1::Sighting sighting;
    try {
      const Generation generation = Generate(model_, request);
      sighting.set_digest(generation.CombinedDigest());
      *sighting.mutable_transcript() = TranscriptOf(generation);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kNonFinite) throw;
      sighting.set_digest(kNonFiniteAnswer);
    }
    auto& continuations = *sighting.mutable_transcript()->mutable_continuations();
    for (int i = 0; i < continuations.size(); ++i) {
      continuations[i].mutable_margins()->Add(margins[i].begin(), margins[i].end());
    }
    return sighting;
  }

  OutputChunker chunker() const override { return chunker_; }

 private:
  // The token whose logits a step uses.
  TokenId IdOf(int64_t sequence, int64_t step) const {
    const int64_t position = std::ssize(request_.prompts[sequence]) - 1 + step;
    return {static_cast<int32_t>(sequence), static_cast<int32_t>(position)};
  }

  const Digest& UndisturbedDigest() {
    if (undisturbed_.empty()) undisturbed_ = Generate(model_, request_).CombinedDigest();
    return undisturbed_;
  }

  // Starts an execution, and returns its request. The drill acts before the tracer, so that the
  // tracer sees what a faulty device would have computed.
  GenerationRequest Begin(Drill& drill, const Tracer& tracer) const {
    drill.BeginExecution();
    Backend& backend = model_.backend();
    GenerationRequest request = request_;
    request.on_logits = [&, is_traced = bool{tracer.after}](int64_t sequence, int64_t step,
                                                            const Matrix& logits) {
      if (sequence == 0 && step == 0) drill.Delay();
      if (!is_traced) drill.Corrupt(backend, logits);
    };
    request.tracer.before = tracer.before;
    if (drill.is_aimed() && !tracer.before) request.tracer.before = [](const TracePoint&) {};
    if (drill.is_aimed() || tracer.after) {
      const std::string_view last = Decoder::LastOperation(model_.config());
      request.tracer.after = [&, last, after = tracer.after](const TracePoint& point) {
        drill.Corrupt(backend, point);
        if (!after) return;
        if (point.operation == last) drill.Corrupt(backend, point.output);
        after(point);
      };
    }
    if (!token_tracer_ || !request.tracer) return request;
    request.on_token = [this, both = request.tracer](int64_t sequence, int64_t step,
                                                     const Matrix& logits, const Draw& draw,
                                                     int32_t& token) {
      token = token_tracer_->Show(both, {IdOf(sequence, step), logits, draw}, token);
    };
    return request;
  }

  DeviceModel& model_;
  OutputChunker chunker_;
  GenerationRequest request_;
  std::optional<LogitsCapture> capture_;
  std::optional<TokenTracer> token_tracer_;  // Only in a sampled case.
  Digest undisturbed_;
};

}  // namespace

std::unique_ptr<Workload> MakeModelWorkload(DeviceModel& model, const v1::Task& task,
                                            const Progress& progress) {
  return std::make_unique<ModelWorkload>(model, task.spec().model(), task.variation(),
                                         IsRepeated(task), progress);
}

}  // namespace reprofarm
