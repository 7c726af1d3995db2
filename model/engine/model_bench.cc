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

// The bytes of the keys, values and states that a sequence cannot do without.
int64_t CacheBytes(const DeviceModel& model, int64_t positions) {
  const ModelConfig& config = model.config();
  const DType dtype =
      model.arithmetic().attention.cache_shape(model.backend(), config.heads, 0).keys.dtype;
  int64_t bytes = 0;
  for (const LayerConfig& layer : config.by_layer) {
    const std::optional<AttentionConfig>& attention = layer.attention;
    if (!attention) {
      bytes += config.delta_heads.StateSize() * ElementBytes(DType::kF32);
    } else if (!attention->shared_cache) {
      const int64_t seen =
          positions - attention->scoring.FirstSeen(static_cast<int32_t>(positions - 1));
      bytes += 2 * seen * attention->heads.keys * attention->heads.size * ElementBytes(dtype);
    }
  }
  return bytes;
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
  return {.microseconds = generation.microseconds,
          .prefill_microseconds = generation.prefill_microseconds,
          .step_microseconds = (generation.microseconds - generation.prefill_microseconds) /
                               static_cast<double>(work.new_tokens - 1),
          .digest_microseconds = TimeDigests(model, work, generation),
          .step_weight_bytes = model.StepBytes(work.batch),
          .weight_bytes = model.WeightsBytes(),
          .cache_bytes = work.batch * CacheBytes(model, work.prompt_tokens + work.new_tokens - 1),
          .peak_bytes = peak_bytes};
}

}  // namespace reprofarm
