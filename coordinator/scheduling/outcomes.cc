#include "coordinator/scheduling/outcomes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/format/printable.h"
#include "coordinator/verdict/drift.h"
#include "kernels/screens/screens.h"
#include "proto/limits.h"
#include "proto/locations.h"
#include "proto/outputs.h"

namespace reprofarm {
namespace {

constexpr size_t kMaxReasonBytes = 1000;
// This is more launches than the longest soak makes, yet small enough that sums cannot overflow.
constexpr int64_t kMaxCount = int64_t{1} << 46;

bool MatchesDigest(const v1::Transcript& transcript, const Digest& digest) {
  if (transcript.outputs().empty()) return IsTranscriptOf(transcript, digest);
  const auto is_plain = [](const v1::Output& output) {
    return Printable(output.name(), kMaxOutputNameBytes) == output.name() &&
           Printable(output.type(), kMaxOutputNameBytes) == output.type() &&
           (!output.has_all_values() || Sha256::Of(output.values()) == output.digest());
  };
  // Each output's values come with a few bytes of their own.
  return transcript.continuations().empty() &&
         transcript.ByteSizeLong() <=
             kMaxOutputListBytes + kMaxValueBytes + (kMaxValueBytes / 16) &&
         std::ranges::all_of(transcript.outputs(), is_plain) &&
         DigestOfOutputs(transcript) == digest;
}

void Tidy(v1::Problem& problem) {
  problem.set_reason(problem.reason().empty() ? "no reason given"
                                              : Printable(problem.reason(), kMaxReasonBytes));
  auto& log = *problem.mutable_log();
  if (log.size() > kMaxLogLines) log.DeleteSubrange(0, log.size() - kMaxLogLines);
  for (std::string& line : log) line = Printable(line, kMaxLogLineBytes);
}

// Keeps the locations short and plain, and the reaches in a range that sums cannot overflow.
void TidyHardware(v1::Outcome& outcome) {
  const auto tidy = [](google::protobuf::RepeatedField<int32_t>& numbers, int32_t end) {
    std::set<int32_t> kept(numbers.begin(), numbers.end());
    std::erase_if(kept, [&](int32_t it) { return it < 0 || it >= end; });
    numbers.Assign(kept.begin(), kept.end());
  };
  if (outcome.has_locations()) {
    for (v1::SmFault& fault : *outcome.mutable_locations()->mutable_sms()) {
      fault.set_unit(Printable(fault.unit(), kMaxNameBytes));
      tidy(*fault.mutable_bands(), kScreenBands);
    }
    for (v1::MemoryFault& fault : *outcome.mutable_locations()->mutable_memory())
      tidy(*fault.mutable_bits(), 64);
    v1::Locations locations;
    MergeLocations(locations, outcome.locations());
    *outcome.mutable_locations() = std::move(locations);
  }
  const auto is_count = [](int64_t it) { return it >= 0 && it <= kMaxCount; };
  if (!is_count(outcome.screen().sms()) || !is_count(outcome.screen().sms_reached()))
    outcome.clear_screen();
  if (!is_count(outcome.sweep().memory_bytes()) || !is_count(outcome.sweep().swept_bytes()))
    outcome.clear_sweep();
}

}  // namespace

void Sanitize(v1::Outcome& outcome, bool is_probe) {
  if (is_probe) {
    outcome.clear_digests();
    outcome.clear_kept();
    outcome.clear_nan_output();
  } else {
    outcome.clear_probe();
  }
  const auto is_digest = [](const v1::DigestCount& entry) {
    return entry.digest().size() == kDigestBytes && entry.count() > 0 &&
           entry.count() <= kMaxCount && entry.sample().size() <= kDigestBytes;
  };
  const bool is_sound = outcome.digests().empty()
                            ? outcome.has_problem() || outcome.has_probe()
                            : std::ranges::all_of(outcome.digests(), is_digest) &&
                                  outcome.input_digest().size() == kDigestBytes;
  const v1::SelfChecks& checks = outcome.self_checks();
  if (!is_sound || checks.failures() < 0 || checks.failures() > checks.launches() ||
      checks.launches() > kMaxCount) {
    outcome.Clear();
    outcome.mutable_problem()->set_kind(v1::PROBLEM_KIND_FAILED);
    outcome.mutable_problem()->set_reason("the agent sent a malformed result");
  }
  if (outcome.is_partial()) outcome.mutable_problem()->set_kind(v1::PROBLEM_KIND_INTERRUPTED);
  outcome.set_nan_output(Printable(outcome.nan_output(), kMaxOutputNameBytes));
  if (outcome.has_problem()) Tidy(*outcome.mutable_problem());
  TidyHardware(outcome);
  outcome.set_library(Printable(outcome.library(), kMaxLibraryBytes));
  // One transcript serves every result with its digest, so it is checked against that digest.
  if (outcome.digests().empty() ||
      !MatchesDigest(outcome.transcript(), outcome.digests(0).digest())) {
    outcome.clear_transcript();
  }
  const v1::Timing& timing = outcome.timing();
  if (!std::isfinite(timing.warm_up_microseconds() + timing.median_microseconds() +
                     timing.least_microseconds() + timing.most_microseconds())) {
    outcome.clear_timing();
  }
  const v1::Conditions& conditions = outcome.conditions();
  const auto [fewest, most] =
      std::minmax({conditions.corrected_errors(), conditions.uncorrected_errors()});
  if (fewest < 0 || most > kMaxCount || conditions.ByteSizeLong() > kMaxReasonBytes)
    outcome.clear_conditions();
  if (outcome.timing().ByteSizeLong() > kMaxReasonBytes) outcome.clear_timing();
}

}  // namespace reprofarm
