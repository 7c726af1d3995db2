// Collects the results of a task's checked launches.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "base/crypto.h"
#include "base/system/process.h"
#include "proto/task.pb.h"

namespace reprofarm {

// Whether the device has differed from itself, failed a self-check or changed its inputs.
bool HasMismatch(const v1::Outcome& outcome);

// A Tally writes straight into the outcome, so that a later failure loses nothing.
class Tally {
 public:
  // `on_news` is called when the outcome gets a digest that it lacked or other new evidence, and
  // about once a second while a mismatch's counts grow.
  Tally(v1::Outcome& outcome, std::function<void()> on_news)
      : outcome_(outcome), on_news_(std::move(on_news)) {}

  // These two keep only the first value. Call them before AddDigest for the same execution.
  void AddTranscript(v1::Transcript transcript);
  void AddNanOutput(const std::string& name);

  // `sample` is as in DigestCount.
  void AddDigest(const Digest& digest, const Digest& sample = "");
  // Keeps only the first captured mismatch.
  void AddKept(std::optional<v1::Kept> kept);
  // `stream` is the generator stream of that launch's x.
  void AddSelfCheck(bool passed, uint64_t stream = 0);
  // Call it before AddSelfCheck for the same launch.
  void AddLocations(const v1::Locations& locations);
  void NoteChangedInputs();

  // Whether there are so many different digests that more would only make the message longer.
  bool IsFull() const;

 private:
  void Announce();
  void AnnounceCountsIfDue();

  v1::Outcome& outcome_;
  std::function<void()> on_news_;
  SteadyClock::time_point counts_due_;
};

}  // namespace reprofarm
