// Presents the drawing of a token as an operation, so that drills, probes and mismatch capture
// treat it like the decoder's. Otherwise a wrong draw would first show in the next step's
// embedding.
#pragma once

#include <map>
#include <optional>
#include <utility>

#include "kernels/memory.h"
#include "kernels/trace.h"
#include "proto/probe.pb.h"

namespace reprofarm {

// In each call, `id` names the row of logits that the token was drawn from.
class TokenTracer {
 public:
  TokenTracer(Backend& backend, int64_t ordinal, int64_t vocabulary)
      : backend_(backend), ordinal_(ordinal), vocabulary_(vocabulary), output_(backend, 1, 1) {}

  // Shows the token to `hook`, and returns the token that the hook left in its place.
  int32_t Show(const TraceHook& hook, TokenId id, int32_t token) const;

  // Remembers each draw the first time. For a later one that gives another token from logits with
  // the same fingerprint, it returns both tokens.
  std::optional<v1::Kept> Compare(TokenId id, uint64_t fingerprint, int32_t token);

 private:
  struct FirstDraw {
    uint64_t fingerprint;
    int32_t token;
  };

  TracePoint PointOf(const TokenId& id) const;

  Backend& backend_;
  int64_t ordinal_;
  int64_t vocabulary_;
  DeviceMatrix output_;
  std::map<std::pair<int32_t, int32_t>, FirstDraw> first_draws_;
};

}  // namespace reprofarm
