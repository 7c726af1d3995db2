#include "coordinator/verdict/timing.h"

#include <algorithm>

#include "base/format/quantities.h"
#include "base/text.h"
#include "proto/environment.h"

namespace reprofarm {
namespace {

// Both must be passed. A CPU is seldom the agent's alone, and nothing marks its timings.
struct Threshold {
  double ratio;
  double microseconds;
};
constexpr Threshold kGpuThreshold = {1.5, 100};
constexpr Threshold kCpuThreshold = {3, 50'000};

struct Lap {
  const DeviceResults* results;
  double microseconds;
};

// The first variation's fastest, by what its peers must share.
void AddLap(const Evidence& evidence, const DeviceResults& results,
            std::map<std::string, std::vector<Lap>>& by_peers) {
  std::optional<std::pair<double, std::string>> best;
  for (const Attempt& attempt : results.work->attempts) {
    const std::optional<double> microseconds = ComparableMicroseconds(attempt.outcome);
    const auto environment = evidence.environments.find(attempt.environment);
    if (attempt.variation != 0 || !microseconds || environment == evidence.environments.end())
      continue;
    const std::pair lap(*microseconds,
                        Cat(results.witness->architecture, ' ', environment->second.model(),
                            TimingLimits(attempt.outcome)));
    if (!best || lap < *best) best = lap;
  }
  if (best) by_peers[best->second].push_back({&results, best->first});
}

class SlownessCounter {
 public:
  void AddCase(const CaseResults& file, std::vector<Lap> laps) {
    std::ranges::sort(laps, {}, &Lap::microseconds);
    // The lower quartile, so that slow devices may be the majority.
    const double peers = laps[(laps.size() - 1) / 4].microseconds;
    for (const Lap& lap : laps) {
      const std::optional<double> past = lap.results->work->past_microseconds;
      if (past && (laps.size() == 1 || *past < peers)) {
        AddLap(file, lap, *past, "in earlier runs");
      } else if (laps.size() > 1) {
        AddLap(file, lap, peers, "on its peers");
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
    int64_t in_time = 0;  // In cases that are long enough to tell.
  };

  void AddLap(const CaseResults& file, const Lap& lap, double usual, std::string_view where) {
    const Witness& witness = *lap.results->witness;
    const Threshold& threshold = IsGpu(witness.architecture) ? kGpuThreshold : kCpuThreshold;
    Record& record = records_[witness.name];
    if (lap.microseconds <= std::max(usual * threshold.ratio, usual + threshold.microseconds)) {
      if (usual * (threshold.ratio - 1) >= threshold.microseconds) ++record.in_time;
      return;
    }
    record.slow.push_back(
        {.kind = v1::FINDING_KIND_SLOW_DEVICE,
         .case_index = file.index,
         .comparison = std::make_shared<Comparison>(Comparison{.compared = {lap.results}}),
         .blamed = {lap.results},
         .subjects = CardSubjects("speed of", {lap.results}),
         .before = Cat("The case took ", FormatMicroseconds(lap.microseconds), " on "),
         .after = Cat(", against ", FormatMicroseconds(usual), ' ', where, '.'),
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
                                     const std::vector<CaseResults>& files) {
  SlownessCounter counter;
  for (const CaseResults& file : files) {
    std::map<std::string, std::vector<Lap>> by_peers;
    for (const DeviceResults* results : file.all) AddLap(evidence, *results, by_peers);
    for (auto& [peers, laps] : by_peers) counter.AddCase(file, std::move(laps));
  }
  return std::move(counter).Finish();
}

}  // namespace reprofarm
