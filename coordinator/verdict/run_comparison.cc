#include "coordinator/verdict/run_comparison.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "base/text.h"
#include "coordinator/verdict/timing.h"
#include "proto/cases/case.h"
#include "proto/sides.h"
#include "report/sentences/coverage.h"

namespace reprofarm {
namespace {

using Settings = std::map<std::string, std::string>;

// What one device made of one variation of one case.
struct Result {
  std::string case_name;
  std::set<Answer> answers;
  bool is_clean = false;
  std::optional<double> microseconds;
};

struct DeviceDigests {
  std::string name;
  std::map<std::string, std::set<std::string>> settings;     // All values of each setting.
  std::map<std::pair<Digest, std::string>, Result> results;  // By case id and variation.
};

void AddSettings(const v1::Environment& environment, const v1::Outcome& outcome,
                 DeviceDigests& device) {
  Settings settings(environment.settings().begin(), environment.settings().end());
  settings["architecture"] = environment.architecture();
  settings["model"] = environment.model();
  if (!outcome.library().empty()) settings["library"] = outcome.library();
  if (outcome.conditions().has_power_limit_watts()) {
    settings["power_limit_watts"] = Cat(outcome.conditions().power_limit_watts());
  }
  for (const auto& [key, value] : settings) device.settings[key].insert(value);
}

void AddAttempt(const Attempt& attempt, Result& result) {
  const v1::Outcome& outcome = attempt.outcome;
  for (const v1::DigestCount& digest : outcome.digests()) result.answers.insert(digest.digest());
  if (outcome.problem().kind() == v1::PROBLEM_KIND_NON_FINITE) result.answers.insert("");
  // A soak's launches have no digests of their own, so a failed self-check stands for a wrong one.
  if (outcome.self_checks().failures() > 0) result.answers.insert(FailedSelfCheckDigest());
  result.is_clean = result.is_clean || CompletesTask(outcome);
  if (const std::optional<double> microseconds = ComparableMicroseconds(outcome)) {
    result.microseconds = std::min(*microseconds, result.microseconds.value_or(*microseconds));
  }
}

// The key is the device's row in the store, which outlasts a change of name.
std::map<int64_t, DeviceDigests> ResultsOf(const Evidence& evidence) {
  std::map<int64_t, DeviceDigests> devices;
  for (int index = 0; index < evidence.suite.cases_size(); ++index) {
    const v1::SuiteCase& suite_case = evidence.suite.cases(index);
    if (suite_case.fresh_seed()) continue;  // No other run has its inputs.
    const Digest id = CaseId(suite_case.spec());
    const std::string name = CaseName(suite_case.spec());
    for (const RosterDevice& witness : evidence.witnesses) {
      for (const Attempt& attempt : witness.cases[index].attempts) {
        if (!HasAnswer(attempt.outcome)) continue;
        DeviceDigests& device = devices[witness.device];
        device.name = witness.name;
        AddSettings(evidence.environments.at(attempt.environment), attempt.outcome, device);
        Result& result =
            device.results[{id, VariationName(suite_case.variations(attempt.variation))}];
        result.case_name = name;
        AddAttempt(attempt, result);
      }
    }
  }
  return devices;
}

class Comparer {
 public:
  explicit Comparer(const v1::Suite& first) {
    for (const v1::SuiteCase& it : first.cases()) {
      for (const v1::Variation& variation : it.variations())
        asked_first_.emplace(CaseId(it.spec()), VariationName(variation));
    }
  }

  void AddDevice(const DeviceDigests& before, const DeviceDigests& after) {
    for (const auto& [key, first] : before.results) {
      const auto second = after.results.find(key);
      if (second != after.results.end()) AddResult(after.name, key.second, first, second->second);
      if (first.is_clean && (second == after.results.end() || !second->second.is_clean)) {
        missing_[{before.name, after.results.empty() ? sentences::kAbsentFromSecond
                                                     : sentences::kUnfinishedInSecond}]
            .insert(first.case_name);
      }
    }
    for (const auto& [key, second] : after.results) {
      const auto first = before.results.find(key);
      const bool had_it = first != before.results.end() && first->second.is_clean;
      if (!second.is_clean || had_it) continue;
      if (before.results.empty()) {
        missing_[{after.name, sentences::kAbsentFromFirst}].insert(second.case_name);
      } else if (asked_first_.contains(key)) {
        missing_[{after.name, sentences::kUnfinishedInFirst}].insert(second.case_name);
      }
    }
    if (!before.results.empty() && !after.results.empty()) AddChangedSettings(before, after);
  }

  v1::Comparison Finish() const {
    v1::Comparison comparison;
    comparison.set_compared(compared_);
    for (const auto& [key, devices] : changes_) {
      v1::EnvironmentChange& change = *comparison.add_changes();
      change.set_setting(std::get<0>(key));
      change.set_before(std::get<1>(key));
      change.set_after(std::get<2>(key));
      change.mutable_devices()->Add(devices.begin(), devices.end());
    }
    for (const auto& [key, devices] : moved_) {
      const auto& [case_name, variation, before, after] = key;
      v1::MovedDigest& moved = *comparison.add_moved();
      moved.set_case_(case_name);
      moved.set_variation(variation);
      moved.mutable_before()->Add(before.begin(), before.end());
      moved.mutable_after()->Add(after.begin(), after.end());
      moved.mutable_devices()->Add(devices.begin(), devices.end());
    }
    for (const auto& [key, cases] : missing_) {
      v1::Gap& gap = *comparison.add_missing();
      gap.set_device(key.first);
      gap.set_reason(key.second);
      gap.mutable_cases()->Add(cases.begin(), cases.end());
    }
    CopyRatios(by_device_, *comparison.mutable_device_timings());
    CopyRatios(by_case_, *comparison.mutable_case_timings());
    return comparison;
  }

 private:
  void AddChangedSettings(const DeviceDigests& before, const DeviceDigests& after) {
    auto values = before.settings;
    values.insert(after.settings.begin(), after.settings.end());
    for (const auto& entry : values) {
      const auto text = [&](const DeviceDigests& of) {
        return of.settings.contains(entry.first) ? Join(of.settings.at(entry.first), ", ") : "";
      };
      if (text(before) != text(after))
        changes_[{entry.first, text(before), text(after)}].insert(after.name);
    }
  }

  using LogRatios = std::map<std::string, std::vector<double>>;

  void AddResult(const std::string& device, const std::string& variation, const Result& first,
                 const Result& second) {
    if (first.answers != second.answers) {
      moved_[{first.case_name, variation, first.answers, second.answers}].insert(device);
    }
    if (first.is_clean && second.is_clean) ++compared_;
    if (!first.microseconds || !second.microseconds) return;
    const double log_ratio = std::log(*second.microseconds / *first.microseconds);
    by_device_[device].push_back(log_ratio);
    by_case_[first.case_name].push_back(log_ratio);
  }

  static void CopyRatios(const LogRatios& all,
                         google::protobuf::RepeatedPtrField<v1::TimingRatio>& out) {
    for (const auto& [name, logs] : all) {
      v1::TimingRatio& ratio = *out.Add();
      ratio.set_name(name);
      ratio.set_ratio(
          std::exp(std::reduce(logs.begin(), logs.end()) / static_cast<double>(logs.size())));
      ratio.set_timings(std::ssize(logs));
    }
  }

  std::set<std::pair<Digest, std::string>> asked_first_;
  int64_t compared_ = 0;
  std::map<std::tuple<std::string, std::string, std::string>, std::set<std::string>> changes_;
  std::map<std::tuple<std::string, std::string, std::set<Answer>, std::set<Answer>>,
           std::set<std::string>>
      moved_;
  std::map<std::pair<std::string, std::string>, std::set<std::string>> missing_;
  LogRatios by_device_;
  LogRatios by_case_;
};

}  // namespace

v1::Comparison Compare(const ComparedRun& first, const ComparedRun& second) {
  std::map<int64_t, DeviceDigests> before = ResultsOf(first.evidence);
  std::map<int64_t, DeviceDigests> after = ResultsOf(second.evidence);
  for (const auto& [device, results] : after) before[device];
  Comparer comparer(first.evidence.suite);
  for (const auto& [device, results] : before) comparer.AddDevice(results, after[device]);

  v1::Comparison comparison = comparer.Finish();
  comparison.set_first_run(first.evidence.run);
  comparison.set_second_run(second.evidence.run);
  comparison.set_second_fails(second.verdict == v1::VERDICT_FAIL);
  if (comparison.compared() == 0) comparison.add_shortfalls(sentences::kNothingInCommon);
  for (const ComparedRun* run : {&first, &second}) {
    if (run->evidence.state == v1::RUN_STATE_RUNNING) {
      comparison.add_shortfalls(sentences::StillRunning(run->evidence.run));
    } else if (run->verdict == v1::VERDICT_INCOMPLETE) {
      comparison.add_shortfalls(sentences::Incomplete(run->evidence.run));
    }
  }
  const bool is_whole = comparison.missing().empty() && comparison.shortfalls().empty();
  comparison.set_verdict(is_whole ? v1::VERDICT_PASS : v1::VERDICT_INCOMPLETE);
  if (!comparison.moved().empty() || comparison.second_fails())
    comparison.set_verdict(v1::VERDICT_FAIL);
  return comparison;
}

}  // namespace reprofarm
