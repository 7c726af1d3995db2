// Presents the drawing of a token as an operation, so that drills, probes and mismatch capture
// treat it like the decoder's. Otherwise a wrong draw would first show in the next step's
// embedding.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "kernels/memory.h"
#include "kernels/trace.h"
#include "proto/probe.pb.h"

namespace reprofarm {

// One draw, as generation reports it.
struct SampledStep {
  TokenId id;  // The token whose logits these are.
  Matrix logits;
  Draw draw;
};

class TokenTracer {
 public:
  TokenTracer(Backend& backend, int64_t ordinal, std::string_view arithmetic)
      : backend_(backend), ordinal_(ordinal), arithmetic_(arithmetic), output_(backend, 1, 1) {}

  // Shows the draw to the tracer, and returns the token that the tracer left in its place.
  int32_t Show(const Tracer& tracer, const SampledStep& step, int32_t token) const;

  // Remembers each draw the first time. For a later one that gives another token from logits with
  // the same fingerprint, it returns both tokens and the draw's record.
  std::optional<v1::Kept> Compare(const SampledStep& step, uint64_t fingerprint, int32_t token);

 private:
  struct FirstDraw {
    uint64_t fingerprint;
    int32_t token;
  };

  TracePoint PointOf(const SampledStep& step) const;

  Backend& backend_;
  int64_t ordinal_;
  std::string arithmetic_;
  DeviceMatrix output_;
  std::map<std::pair<int32_t, int32_t>, FirstDraw> first_draws_;
};

}  // namespace reprofarm
