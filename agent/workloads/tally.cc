#include "agent/workloads/tally.h"

#include <algorithm>

#include "proto/locations.h"

namespace reprofarm {

bool HasMismatch(const v1::Outcome& outcome) {
  return outcome.digests_size() > 1 || outcome.self_checks().failures() > 0 || outcome.has_kept() ||
         outcome.inputs_changed();
}

void Tally::AddDigest(const Digest& digest, const Digest& sample) {
  auto& digests = *outcome_.mutable_digests();
  const auto found = std::ranges::find(digests, digest, &v1::DigestCount::digest);
  v1::DigestCount& entry = found != digests.end() ? *found : *digests.Add();
  entry.set_digest(digest);
  entry.set_sample(sample);
  entry.set_count(entry.count() + 1);
  entry.count() == 1 ? Announce() : AnnounceCountsIfDue();
}

void Tally::AddNanOutput(const std::string& name) {
  if (outcome_.nan_output().empty()) outcome_.set_nan_output(name);
}

void Tally::AddTranscript(v1::Transcript transcript) {
  if (!outcome_.has_transcript()) *outcome_.mutable_transcript() = std::move(transcript);
}

void Tally::AddKept(std::optional<v1::Kept> kept) {
  if (!kept || outcome_.has_kept()) return;
  *outcome_.mutable_kept() = std::move(*kept);
  Announce();
}

void Tally::AddSelfCheck(bool passed, uint64_t stream) {
  v1::SelfChecks& checks = *outcome_.mutable_self_checks();
  checks.set_launches(checks.launches() + 1);
  if (passed) return AnnounceCountsIfDue();
  if (checks.failures() == 0) checks.set_failing_stream(stream);
  checks.set_failures(checks.failures() + 1);
  checks.failures() == 1 ? Announce() : AnnounceCountsIfDue();
}

void Tally::AddLocations(const v1::Locations& locations) {
  if (MergeLocations(*outcome_.mutable_locations(), locations)) counts_due_ = {};
}

void Tally::NoteChangedInputs() {
  outcome_.set_inputs_changed(true);
  Announce();
}

// The whole outcome is synced to disk and sent each time, so a large one is announced less often.
void Tally::Announce() {
  constexpr size_t kBytesPerSecond = 1 << 20;
  on_news_();
  counts_due_ =
      SteadyClock::now() + std::chrono::seconds(1 + (outcome_.ByteSizeLong() / kBytesPerSecond));
}

void Tally::AnnounceCountsIfDue() {
  if (HasMismatch(outcome_) && SteadyClock::now() >= counts_due_) Announce();
}

bool Tally::IsFull() const {
  constexpr int kMaxDigests = 16;
  return outcome_.digests_size() >= kMaxDigests;
}

}  // namespace reprofarm
