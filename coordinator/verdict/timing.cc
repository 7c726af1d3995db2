#include "coordinator/verdict/timing.h"

#include <algorithm>

#include "base/text.h"
#include "proto/environment.h"

namespace reprofarm {
namespace {

// A slow device must exceed both. A CPU's are wider: it is often shared, and nothing marks that.
struct Threshold {
  double ratio;
  double microseconds;
};
constexpr Threshold kGpuThreshold = {1.5, 100};
constexpr Threshold kCpuThreshold = {3, 50'000};

struct DeviceTime {
  const DeviceResults* results;
  double microseconds;
};

// Adds the device's fastest time in the first variation, keyed by what its peers must share.
void AddDeviceTime(const Evidence& evidence, const DeviceResults& results,
                   std::map<std::string, std::vector<DeviceTime>>& by_peers) {
  std::optional<std::pair<double, std::string>> best;
  for (const Attempt& attempt : results.work->attempts) {
    const std::optional<double> microseconds = ComparableMicroseconds(attempt.outcome);
    const auto environment = evidence.environments.find(attempt.environment);
    if (attempt.variation != 0 || !microseconds || environment == evidence.environments.end())
      continue;
    const std::pair timed(*microseconds,
                          Cat(results.witness->architecture, ' ', environment->second.model(),
                              TimingLimits(attempt.outcome)));
    if (!best || timed < *best) best = timed;
  }
  if (best) by_peers[best->second].push_back({&results, best->first});
}

class SlownessCounter {
 public:
  void AddCase(const CaseResults& case_results, std::vector<DeviceTime> times) {
    std::ranges::sort(times, {}, &DeviceTime::microseconds);
    // The peers' time is the lower quartile, so that slow devices are found even as a majority.
    const double peers = times[(times.size() - 1) / 4].microseconds;
    for (const DeviceTime& timed : times) {
      const std::optional<double> past = timed.results->work->past_microseconds;
      if (past && (times.size() == 1 || *past < peers)) {
        AddDeviceTime(case_results, timed, *past, sentences::kInEarlierRuns);
      } else if (times.size() > 1) {
        AddDeviceTime(case_results, timed, peers, sentences::kOnPeers);
      }
    }
  }

  std::vector<Symptom> Finish() && {
    std::vector<Symptom> symptoms;
    for (auto& [name, record] : records_) {
      if (std::ssize(record.slow) <= record.in_time) continue;
      std::ranges::move(record.slow, std::back_inserter(symptoms));
    }
    return symptoms;
  }

 private:
  struct Record {
    std::vector<Symptom> slow;
    int64_t in_time = 0;  // The cases that were long enough to tell, and in which it was not slow.
  };

  void AddDeviceTime(const CaseResults& case_results, const DeviceTime& timed, double usual,
                     std::string_view where) {
    const RosterDevice& witness = *timed.results->witness;
    const Threshold& threshold = IsGpu(witness.architecture) ? kGpuThreshold : kCpuThreshold;
    Record& record = records_[witness.name];
    if (timed.microseconds <= std::max(usual * threshold.ratio, usual + threshold.microseconds)) {
      if (usual * (threshold.ratio - 1) >= threshold.microseconds) ++record.in_time;
      return;
    }
    record.slow.push_back({.kind = v1::FINDING_KIND_SLOW_DEVICE,
                           .case_index = case_results.index,
                           .comparison = std::make_shared<ComparedResults>(
                               ComparedResults{.compared = {timed.results}}),
                           .blamed = {timed.results},
                           .subjects = CardSubjects(kSpeedOf, {timed.results}),
                           .summary = sentences::Slow(timed.microseconds, usual, where),
                           .topic = v1::TOPIC_SPEED});
  }

  std::map<std::string, Record> records_;
};

}  // namespace

std::optional<double> ComparableMicroseconds(const v1::Outcome& outcome) {
  const v1::Timing& timing = outcome.timing();
  if (!IsClean(outcome) || !timing.marks().empty() || timing.least_microseconds() <= 0) {
    return std::nullopt;
  }
  return timing.least_microseconds();
}

std::string TimingLimits(const v1::Outcome& outcome) {
  return Cat(' ', outcome.conditions().power_limit_watts(), " W, ", outcome.threads(), " threads");
}

std::vector<Symptom> FindSlowDevices(const Evidence& evidence,
                                     const std::vector<CaseResults>& cases) {
  SlownessCounter counter;
  for (const CaseResults& case_results : cases) {
    std::map<std::string, std::vector<DeviceTime>> by_peers;
    for (const DeviceResults* results : case_results.all)
      AddDeviceTime(evidence, *results, by_peers);
    for (auto& [peers, times] : by_peers) counter.AddCase(case_results, std::move(times));
  }
  return std::move(counter).Finish();
}

}  // namespace reprofarm
