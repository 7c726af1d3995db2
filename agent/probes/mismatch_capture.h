// Mismatch capture: a worker saves both outputs when a repeat differs from the first execution,
// since a rare fault cannot be reproduced on request. Either execution may be the wrong one, so the
// first one's output is held in the host's memory until the task ends.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/crypto.h"
#include "kernels/trace.h"
#include "proto/probe.pb.h"

namespace reprofarm {

inline constexpr int64_t kMaxHeldBytes = int64_t{256} << 20;

// Captures a mismatch in a case that is one operation.
class OutputCapture {
 public:
  OutputCapture(Backend& backend, std::string arithmetic)
      : backend_(backend), arithmetic_(std::move(arithmetic)) {}

  // Holds the first output that it is given, unless that is too large. For the first later output
  // that differs, it returns the differing pieces of both and a record of the operation.
  std::optional<v1::Kept> Compare(const TracePoint& point, const Digest& digest);

 private:
  Backend& backend_;
  std::string arithmetic_;
  Digest first_digest_;
  std::vector<float> first_;
};

// Captures a mismatch in a model's logits.
class LogitsCapture {
 public:
  explicit LogitsCapture(Backend& backend) : backend_(backend) {}

  // Holds a token's logits the first time, while there is room, and compares them on later calls.
  void Compare(TokenId token, const Matrix& logits, uint64_t fingerprint);
  // Returns the first mismatch, if there is one. It is returned only once.
  std::optional<v1::Kept> Take() { return std::exchange(kept_, std::nullopt); }

 private:
  struct Held {
    uint64_t fingerprint;
    std::vector<float> values;
  };

  Backend& backend_;
  std::map<std::pair<int32_t, int32_t>, Held> held_;
  bool has_differed_ = false;
  std::optional<v1::Kept> kept_;
};

}  // namespace reprofarm
