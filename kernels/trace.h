// How the operations of a case are shown to drills and probes.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "kernels/operation.h"

namespace reprofarm {

struct TokenId {
  int32_t sequence;
  int32_t position;
};

// One operation. What it refers to is valid during the hook's call.
struct TracePoint {
  static constexpr int64_t kOutsideLayers = -1;

  int64_t layer = kOutsideLayers;
  std::string_view operation;
  int64_t ordinal = 0;  // Among the operations of a pass: the same in every pass.
  Operation operands;
  Matrix output;
  std::span<const TokenId> tokens;  // In a model, one for each row of the output.
};

using TraceHook = std::function<void(const TracePoint&)>;

// Both are optional. With `after` alone, the same kernels run as without hooks; where a product's
// kernel does the next operation too, the hook sees both outputs after it. With `before`, each
// operation runs on its own, so it sees whole inputs, and a change that `after` makes is passed on.
struct Tracer {
  TraceHook before;
  TraceHook after;

  explicit operator bool() const { return before || after; }
};

}  // namespace reprofarm
