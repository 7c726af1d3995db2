#include "coordinator/history/past_timings.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "base/text.h"
#include "coordinator/verdict/timing.h"
#include "proto/cases/case.h"

namespace reprofarm {
namespace {

constexpr int kMostTimings = 6;
constexpr int kMostSeries = 2 * kMaxSuiteVariations;

struct CaseTime {
  int case_index;
  uint64_t key;
  double microseconds;
};

class CaseTimeFinder {
 public:
  explicit CaseTimeFinder(const v1::Suite& suite) : suite_(suite) {}

  // For each case, the fastest comparable execution of its first variation.
  std::vector<CaseTime> TimesOf(const RosterDevice& witness) {
    std::vector<CaseTime> times;
    for (int index = 0; index < std::ssize(witness.cases); ++index) {
      std::optional<CaseTime> best;
      for (const Attempt& attempt : witness.cases[index].attempts) {
        const std::optional<double> microseconds = ComparableMicroseconds(attempt.outcome);
        if (attempt.variation != 0 || !microseconds ||
            (best && best->microseconds <= *microseconds))
          continue;
        best = {index, KeyOf(index, TimingLimits(attempt.outcome)), *microseconds};
      }
      if (best) times.push_back(*best);
    }
    return times;
  }

 private:
  uint64_t KeyOf(int index, const std::string& limits) {
    const auto [entry, is_new] = keys_.try_emplace({index, limits});
    if (is_new) {
      const v1::SuiteCase& suite_case = suite_.cases(index);
      const Digest hash =
          Sha256::Of(Cat(LastingId(suite_case), VariationName(suite_case.variations(0)), limits));
      std::memcpy(&entry->second, hash.data(), sizeof(uint64_t));
    }
    return entry->second;
  }

  const v1::Suite& suite_;
  std::map<std::pair<int, std::string>, uint64_t> keys_;
};

std::unordered_map<uint64_t, internal::TimingSeries*> ByKey(internal::PastTimings& timings) {
  std::unordered_map<uint64_t, internal::TimingSeries*> by_key;
  for (internal::TimingSeries& series : *timings.mutable_series()) by_key[series.key()] = &series;
  return by_key;
}

}  // namespace

void RecallTimings(Store& store, Evidence& evidence) {
  CaseTimeFinder finder(evidence.suite);
  for (RosterDevice& witness : evidence.witnesses) {
    const std::vector<CaseTime> times = finder.TimesOf(witness);
    if (times.empty()) continue;
    internal::PastTimings timings = store.results().LoadTimings(witness.device);
    auto by_key = ByKey(timings);
    std::vector<float> past;
    for (const CaseTime& timed : times) {
      const internal::TimingSeries* series = by_key[timed.key];
      past.clear();
      for (int i = 0; series != nullptr && i < series->runs_size(); ++i) {
        if (series->runs(i) < evidence.run) past.push_back(series->microseconds(i));
      }
      std::ranges::sort(past);
      if (!past.empty()) witness.cases[timed.case_index].past_microseconds = past[past.size() / 2];
    }
  }
}

void RememberTimings(Store& store, const Evidence& evidence) {
  CaseTimeFinder finder(evidence.suite);
  for (const RosterDevice& witness : evidence.witnesses) {
    const std::vector<CaseTime> times = finder.TimesOf(witness);
    if (times.empty()) continue;
    internal::PastTimings timings = store.results().LoadTimings(witness.device);
    auto by_key = ByKey(timings);
    for (const CaseTime& timed : times) {
      internal::TimingSeries* series = by_key[timed.key];
      if (series == nullptr) series = timings.add_series();
      series->set_key(timed.key);
      series->add_runs(evidence.run);
      series->add_microseconds(static_cast<float>(std::min(timed.microseconds, 1e15)));
      if (series->runs_size() <= kMostTimings) continue;
      series->mutable_runs()->erase(series->runs().begin());
      series->mutable_microseconds()->erase(series->microseconds().begin());
    }
    if (auto& all = *timings.mutable_series(); all.size() > kMostSeries) {
      std::ranges::sort(all, std::greater(), [](const auto& it) { return *it.runs().rbegin(); });
      all.DeleteSubrange(kMostSeries, all.size() - kMostSeries);
    }
    store.results().SaveTimings(witness.device, timings);
  }
}

}  // namespace reprofarm
