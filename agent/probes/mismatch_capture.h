// What a worker keeps when a repeat differs, since a rare fault will not come back on request.
// Either execution may be the wrong one, so the first is held in the host's memory until the task
// ends.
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

// For a case of one operation.
class OutputCapture {
 public:
  OutputCapture(Backend& backend, std::string arithmetic)
      : backend_(backend), arithmetic_(std::move(arithmetic)) {}

  // Holds the first output that it is shown, if that is not too large. Returns what to keep of the
  // first that differs from it.
  std::optional<v1::Kept> See(const TracePoint& point, const Digest& digest);

 private:
  Backend& backend_;
  std::string arithmetic_;
  Digest first_digest_;
  std::vector<float> first_;
};

// For a model.
class LogitsCapture {
 public:
  explicit LogitsCapture(Backend& backend) : backend_(backend) {}

  // Holds each token's logits when they first come, as long as there is room.
  void See(TokenId token, const Matrix& logits, uint64_t fingerprint);
  // The first logits that differed from those held, once.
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
