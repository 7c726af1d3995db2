#include "agent/workloads/tally.h"

#include <algorithm>

namespace reprofarm {

void Tally::AddDigest(const Digest& digest) {
  auto& digests = *outcome_.mutable_digests();
  const auto found = std::ranges::find(digests, digest, &v1::DigestCount::digest);
  v1::DigestCount& entry = found != digests.end() ? *found : *digests.Add();
  entry.set_digest(digest);
  entry.set_count(entry.count() + 1);
}

void Tally::AddTranscript(v1::Transcript transcript) {
  if (!outcome_.has_transcript()) *outcome_.mutable_transcript() = std::move(transcript);
}

void Tally::AddKept(std::optional<v1::Kept> kept) {
  if (kept && !outcome_.has_kept()) *outcome_.mutable_kept() = std::move(*kept);
}

void Tally::AddSelfCheck(bool passed, uint64_t stream) {
  v1::SelfChecks& checks = *outcome_.mutable_self_checks();
  checks.set_launches(checks.launches() + 1);
  if (passed) return;
  if (checks.failures() == 0) checks.set_failing_stream(stream);
  checks.set_failures(checks.failures() + 1);
}

bool Tally::IsFull() const {
  constexpr int kMaxDigests = 16;
  return outcome_.digests_size() >= kMaxDigests;
}

}  // namespace reprofarm
