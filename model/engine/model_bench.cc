#include "model/engine/model_bench.h"

#include <algorithm>

#include "model/engine/generation.h"

namespace reprofarm {
namespace {

GenerationRequest MakeRequest(const ModelConfig& config, const ModelWork& work,
                              const Progress& progress) {
  GenerationRequest request{
      .new_tokens = work.new_tokens, .batch = work.batch, .progress = progress};
  uint64_t counter = 0;
  request.prompts.resize(work.batch, Tokens(work.prompt_tokens));
  for (Tokens& prompt : request.prompts) {
    for (int32_t& token : prompt) token = static_cast<int32_t>(Mix(counter++) % config.vocabulary);
  }
  return request;
}

// Times the fingerprinting of each step's logits, the copies to the host, and the final hash.
double TimeDigests(DeviceModel& model, const ModelWork& work, const Generation& generation) {
  Backend& backend = model.backend();
  const DeviceMatrix logits(backend, work.batch, model.config().vocabulary);
  return backend.Time([&] {
    for (int64_t step = 0; step < work.new_tokens; ++step)
      backend.FingerprintRows(logits.view().AsTensor());
    generation.CombinedDigest();
  });
}

}  // namespace

ModelTimings TimeModel(DeviceModel& model, const ModelWork& work, const Progress& progress) {
  constexpr int64_t kWarmUpTokens = 16;
  const ModelConfig& config = model.config();
  const GenerationRequest request = MakeRequest(config, work, progress);
  MakeRoom(model, request);
  const ModelWork short_work{.batch = work.batch,
                             .prompt_tokens = std::min(work.prompt_tokens, kWarmUpTokens),
                             .new_tokens = 2};
  Generate(model, MakeRequest(config, short_work, progress));

  model.backend().TakePeakBytes();
  const Generation generation = Generate(model, request);
  const int64_t peak_bytes = model.backend().TakePeakBytes();
  const KvCache cache = model.arithmetic().attention.cache_shape(model.backend(), config.heads, 0);
  const int64_t cached_elements = 2 * config.layers * work.batch *
                                  (work.prompt_tokens + work.new_tokens - 1) * config.heads.keys *
                                  config.heads.size;
  return {.microseconds = generation.microseconds,
          .prefill_microseconds = generation.prefill_microseconds,
          .step_microseconds = (generation.microseconds - generation.prefill_microseconds) /
                               static_cast<double>(work.new_tokens - 1),
          .digest_microseconds = TimeDigests(model, work, generation),
          .step_weight_bytes = model.LinearBytes(),
          .weight_bytes = model.WeightsBytes(),
          .cache_bytes = cached_elements * ElementBytes(cache.keys.dtype),
          .peak_bytes = peak_bytes};
}

}  // namespace reprofarm
