// The engine of the C interface: a model on a device, as the commands `generate` and `score` have
// it.
#include <algorithm>
#include <atomic>

#include "capi/device.h"
#include "capi/status.h"
#include "kernels/devices.h"
#include "model/checkpoint/named_model.h"
#include "model/engine/scoring.h"

// The C interface names this type, so it is in no namespace.
struct ReprofarmEngine {
  reprofarm::ModelQuery query;
  std::unique_ptr<reprofarm::Backend> backend;
  std::unique_ptr<reprofarm::DeviceModel> model;
  std::unique_ptr<reprofarm::Tokenizer> tokenizer;  // It is opened when it is first needed.
  reprofarm::Tokens encoded;
  std::string decoded;
};

namespace reprofarm::capi {
namespace {

Progress StoppedBy(const int32_t* stop) {
  if (stop == nullptr) return NoProgress;
  return [stop](std::string_view /*activity*/, int64_t /*done*/, int64_t /*total*/) {
    if (std::atomic_ref(*const_cast<int32_t*>(stop)) != 0)
      throw Error(ErrorKind::kInternal, "the call was stopped");
  };
}

std::unique_ptr<ReprofarmEngine> OpenEngine(const ReprofarmEngineOptions& options) {
  CheckSize("threads", options.threads, 0, 4096);
  CheckSize("memory_limit", options.memory_limit, 0, INT64_MAX);
  ArithmeticNamed(options.arithmetic);
  if (options.seed != 0 && !IsSeeded(options.model)) throw BadInput("a seed is for seeded: models");
  auto engine = std::make_unique<ReprofarmEngine>();
  engine->query = {
      .name = options.model, .seed = options.seed, .progress = StoppedBy(options.stop)};
  engine->backend = OpenBackend(options.device);
  engine->backend->SetThreads(static_cast<int>(options.threads));
  if (options.memory_limit > 0) engine->backend->LimitMemory(options.memory_limit);
  engine->model = std::make_unique<DeviceModel>(
      *engine->backend, OpenNamedModel(engine->query).source, options.arithmetic);
  return engine;
}

const Tokenizer& TokenizerOf(ReprofarmEngine& engine) {
  if (!engine.tokenizer) engine.tokenizer = engine.model->source().OpenTokenizer();
  return *engine.tokenizer;
}

std::vector<Tokens> TokensOf(const ReprofarmSequences& sequences) {
  CheckSize("the number of sequences", sequences.count, 1);
  CheckSize("batch", sequences.batch, 0);
  CheckSize("prefill_chunk", sequences.prefill_chunk, 0);
  std::vector<Tokens> all;
  const int32_t* next = sequences.tokens;
  for (const int64_t length : std::span(sequences.lengths, sequences.count)) {
    CheckSize("the length of a sequence", length, 0);
    all.emplace_back(next, next + length);
    next += length;
  }
  return all;
}

void GenerateInto(ReprofarmEngine& engine, const ReprofarmSequences& prompts,
                  const ReprofarmGeneration& job) {
  CheckSize("new_tokens", job.new_tokens, 1);
  GenerationRequest request{.prompts = TokensOf(prompts),
                            .new_tokens = job.new_tokens,
                            .sampling = {.temperature = NarrowSetting(job.temperature),
                                         .top_k = job.top_k,
                                         .top_p = NarrowSetting(job.top_p),
                                         .seed = job.sampling_seed},
                            .wants_logprobs = job.logprobs != nullptr,
                            .batch = prompts.batch,
                            .prefill_chunk = prompts.prefill_chunk,
                            .use_cache = job.uses_cache != 0,
                            .progress = engine.query.progress};
  request.sample_numbers.assign(job.sample_numbers, job.sample_numbers + prompts.count);
  if (job.ignores_eos == 0) request.stop_tokens = engine.model->source().StopTokens();
  const Generation generation = Generate(*engine.model, request);
  uint8_t* next_digest = job.digests;
  for (int64_t i = 0; i < prompts.count; ++i) {
    const GeneratedSequence& sequence = generation.sequences[i];
    job.lengths[i] = std::ssize(sequence.tokens);
    std::ranges::copy(sequence.tokens, job.tokens + (i * job.new_tokens));
    if (job.logprobs != nullptr)
      std::ranges::copy(sequence.logprobs, job.logprobs + (i * job.new_tokens));
    const Digest digest = sequence.SequenceDigest();
    next_digest = std::ranges::copy(digest, next_digest).out;
  }
}

void ScoreInto(ReprofarmEngine& engine, const ReprofarmSequences& sequences, float* logprobs) {
  const Scores scores = Score(*engine.model, {.sequences = TokensOf(sequences),
                                              .batch = sequences.batch,
                                              .prefill_chunk = sequences.prefill_chunk,
                                              .progress = engine.query.progress});
  for (const std::vector<float>& row : scores.logprobs)
    logprobs = std::ranges::copy(row, logprobs).out;
}

}  // namespace
}  // namespace reprofarm::capi

namespace capi = reprofarm::capi;

ReprofarmStatus ReprofarmOpenEngine(const ReprofarmEngineOptions* options,
                                    ReprofarmEngine** engine) {
  return capi::StatusOf([&] { *engine = capi::OpenEngine(*options).release(); });
}

void ReprofarmCloseEngine(ReprofarmEngine* engine) { delete engine; }

ReprofarmStatus ReprofarmEncode(ReprofarmEngine* engine, const char* text, int64_t bytes,
                                const int32_t** tokens, int64_t* count) {
  return capi::StatusOf([&] {
    engine->encoded = capi::TokenizerOf(*engine).Encode({text, text + bytes});
    *tokens = engine->encoded.data();
    *count = std::ssize(engine->encoded);
  });
}

ReprofarmStatus ReprofarmDecode(ReprofarmEngine* engine, const int32_t* tokens, int64_t count,
                                const char** text, int64_t* bytes) {
  return capi::StatusOf([&] {
    engine->decoded = capi::TokenizerOf(*engine).Decode({tokens, tokens + count});
    *text = engine->decoded.data();
    *bytes = std::ssize(engine->decoded);
  });
}

ReprofarmStatus ReprofarmGenerate(ReprofarmEngine* engine, const ReprofarmSequences* prompts,
                                  const ReprofarmGeneration* generation) {
  return capi::StatusOf([&] { capi::GenerateInto(*engine, *prompts, *generation); });
}

ReprofarmStatus ReprofarmScore(ReprofarmEngine* engine, const ReprofarmSequences* sequences,
                               float* logprobs) {
  return capi::StatusOf([&] { capi::ScoreInto(*engine, *sequences, logprobs); });
}
