#include "coordinator/verdict/crashes.h"

#include <algorithm>
#include <cmath>

#include "coordinator/verdict/examination.h"

namespace reprofarm {
namespace {

constexpr int64_t kFewestCrashes = 3;
// A device must crash at least this many times as often as expected.
constexpr double kLeastRatio = 4;
// A sound device may crash this often, even if no peer did.
constexpr double kBackgroundRate = 0.01;
// The chance of a false alarm in one run, over all its devices, stays below this.
constexpr double kFalseAlarmChance = 0.01;

struct Tally {
  int64_t tasks = 0;
  int64_t crashes = 0;

  void Add(const DeviceResults& results) {
    tasks += results.tried_tasks;
    crashes += results.crashed_tasks;
  }
  // A device that crashes in half of its tasks or more is left out of the peers' rate.
  bool CrashesMostly() const { return 2 * crashes >= tasks; }
};

// Bounds the Poisson chance of this many crashes or more, given at least kLeastRatio × `expected`.
double ChanceOf(int64_t crashes, double expected) {
  double log_chance = -expected;
  for (int64_t i = 1; i <= crashes; ++i) log_chance += std::log(expected / static_cast<double>(i));
  return std::exp(log_chance) * kLeastRatio / (kLeastRatio - 1);
}

// Counts crashes over some cases. A device is identified by its index in CaseResults::all.
class CrashCounter {
 public:
  explicit CrashCounter(const std::vector<const CaseResults*>& cases)
      : cases_(cases), by_device_(cases.front()->all.size()), peers_by_case_(cases.size()) {
    for (const CaseResults* case_results : cases) {
      for (size_t device = 0; device < by_device_.size(); ++device)
        by_device_[device].Add(*case_results->all[device]);
    }
    for (size_t i = 0; i < cases.size(); ++i) {
      for (size_t device = 0; device < by_device_.size(); ++device) {
        if (!by_device_[device].CrashesMostly()) peers_by_case_[i].Add(*cases[i]->all[device]);
      }
    }
  }

  void FindSymptoms(const Evidence& evidence, std::vector<Symptom>& symptoms) const {
    for (size_t device = 0; device < by_device_.size(); ++device) {
      if (by_device_[device].crashes < kFewestCrashes || !CrashesTooOften(device)) continue;
      for (const CaseResults* case_results : cases_) {
        const DeviceResults* results = case_results->all[device];
        if (results->crashed_tasks == 0 || (results->gave_up && !results->finished)) continue;
        Symptom& symptom = symptoms.emplace_back(
            Symptom{.kind = v1::FINDING_KIND_DEVICE_ERROR,
                    .case_index = case_results->index,
                    .comparison = std::make_shared<ComparedResults>(
                        ComparedResults{case_results->all, case_results->consensus}),
                    .blamed = {results},
                    .subjects = CardSubjects(kErrorsOf, {results}),
                    .summary = sentences::FrequentCrashes(
                        by_device_[device].crashes, by_device_[device].tasks, results->problem),
                    .topic = v1::TOPIC_ERRORS});
        SetScope(evidence.suite.cases(case_results->index).spec(), symptom);
      }
    }
  }

 private:
  // Only cases that some peer ran are counted, each at the rate that the peers had in it.
  bool CrashesTooOften(size_t device) const {
    Tally own;
    int64_t peers_tasks = 0;
    double expected = 0;
    for (size_t i = 0; i < cases_.size(); ++i) {
      const DeviceResults& results = *cases_[i]->all[device];
      Tally peers = peers_by_case_[i];
      if (!by_device_[device].CrashesMostly())
        peers = {peers.tasks - results.tried_tasks, peers.crashes - results.crashed_tasks};
      if (peers.tasks == 0) continue;
      own.Add(results);
      peers_tasks += peers.tasks;
      expected += static_cast<double>(results.tried_tasks * peers.crashes) /
                  static_cast<double>(peers.tasks);
    }
    // A few clean tasks of peers say little, so one more crash is assumed among them.
    expected += static_cast<double>(own.tasks) *
                std::max(kBackgroundRate, 1 / static_cast<double>(peers_tasks + 1));
    return own.crashes >= kFewestCrashes &&
           static_cast<double>(own.crashes) >= kLeastRatio * expected &&
           ChanceOf(own.crashes, expected) * static_cast<double>(by_device_.size()) <
               kFalseAlarmChance;
  }

  const std::vector<const CaseResults*>& cases_;
  std::vector<Tally> by_device_;
  std::vector<Tally> peers_by_case_;
};

}  // namespace

std::vector<Symptom> FindFrequentCrashes(const Evidence& evidence,
                                         const std::vector<CaseResults>& cases) {
  std::map<std::string, std::vector<const CaseResults*>> by_command;
  for (const CaseResults& case_results : cases)
    by_command[evidence.suite.cases(case_results.index).spec().command().name()].push_back(
        &case_results);
  std::vector<Symptom> symptoms;
  for (const auto& [command, its_cases] : by_command)
    CrashCounter(its_cases).FindSymptoms(evidence, symptoms);
  return symptoms;
}

}  // namespace reprofarm
