// The hooks through which drills and probes observe the operations of a case.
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

// Describes one operation to a hook. Its views are valid only during the hook's call.
struct TracePoint {
  static constexpr int64_t kOutsideLayers = -1;

  int64_t layer = kOutsideLayers;
  std::string_view operation;
  int64_t ordinal = 0;  // The operation's index in a pass, which is the same in every pass.
  Operation operands;
  Matrix output;
  std::span<const TokenId> tokens;  // In a model, one for each row of the output.
};

using TraceHook = std::function<void(const TracePoint&)>;

// Both hooks are optional. With `after` alone, a product's kernel may still do the next operation
// too, and the hook then sees both outputs after it. With `before`, each operation runs on its own,
// so that hook sees whole inputs, and a change that `after` makes is passed on.
struct Tracer {
  TraceHook before;
  TraceHook after;

  explicit operator bool() const { return before || after; }
};

}  // namespace reprofarm
