// What a task's checked launches came to so far.
#pragma once

#include <cstdint>
#include <optional>

#include "base/crypto.h"
#include "proto/task.pb.h"

namespace reprofarm {

// It writes straight into the outcome, so that a later failure loses nothing.
class Tally {
 public:
  explicit Tally(v1::Outcome& outcome) : outcome_(outcome) {}

  void AddDigest(const Digest& digest);
  // Keeps it if it belongs to the first digest.
  void AddTranscript(v1::Transcript transcript);
  // Keeps the first that there is.
  void AddKept(std::optional<v1::Kept> kept);
  // `stream` is the generator's for that launch's x.
  void AddSelfCheck(bool passed, uint64_t stream);

  // Whether there are so many different digests that more would only make the message longer.
  bool IsFull() const;

 private:
  v1::Outcome& outcome_;
};

}  // namespace reprofarm
