#include "agent/probes/token_tracer.h"

#include <algorithm>

#include "agent/probes/output_chunker.h"
#include "replay/recorder.h"

namespace reprofarm {

int32_t TokenTracer::Show(const Tracer& tracer, const SampledStep& step, int32_t token) const {
  if (tracer.before) tracer.before(PointOf(step));
  if (!tracer.after) return token;
  const auto shown = static_cast<float>(token);
  backend_.Upload(std::as_bytes(std::span(&shown, 1)), output_.view().data);
  tracer.after(PointOf(step));
  const float left = output_.Download().front();
  if (left == shown) return token;
  // A drill has flipped a bit, and the sequence must still be able to go on.
  return static_cast<int32_t>(
      std::min(Larger(0, left), static_cast<float>(step.logits.columns - 1)));
}

std::optional<v1::Kept> TokenTracer::Compare(const SampledStep& step, uint64_t fingerprint,
                                             int32_t token) {
  constexpr size_t kMostDraws = 1 << 20;
  const TokenId id = step.id;
  const auto first = first_draws_.find({id.sequence, id.position});
  if (first == first_draws_.end()) {
    if (first_draws_.size() < kMostDraws)
      first_draws_[{id.sequence, id.position}] = {fingerprint, token};
    return std::nullopt;
  }
  if (first->second.fingerprint != fingerprint || first->second.token == token) return std::nullopt;

  const auto add = [&](v1::Sighting& sighting, int32_t drawn) {
    AddPiece(sighting, PointOf(step), {.length = 1, .token = id}, 0,
             [&] { return std::vector{static_cast<float>(drawn)}; });
  };
  v1::Kept kept;
  add(*kept.mutable_first(), first->second.token);
  add(*kept.mutable_later(), token);
  if (auto record = RecordOperation(backend_, PointOf(step).operands, arithmetic_, {0}))
    *kept.mutable_record() = std::move(*record);
  return kept;
}

TracePoint TokenTracer::PointOf(const SampledStep& step) const {
  return {.operation = "sampling",
          .ordinal = ordinal_,
          .operands = TokenDraw{step.logits, step.draw, output_.view()},
          .output = output_.view(),
          .tokens = {&step.id, 1}};
}

}  // namespace reprofarm
