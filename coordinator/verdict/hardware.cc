#include "coordinator/verdict/hardware.h"

#include <algorithm>

#include "proto/cases/case.h"
#include "proto/conditions.h"
#include "proto/locations.h"
#include "report/sentences/hardware.h"

namespace reprofarm {
namespace {

// The answers that stand for the device in the case: one, unless its groups differ.
std::set<Answer> StandingAnswers(const CaseResults& case_results, const DeviceResults& results) {
  if (case_results.groups.empty()) return {case_results.consensus.answer};
  std::set<Answer> answers;
  for (const Group& group : case_results.groups) {
    if (group.platform ==
        TensorArchitecture(results.witness->architecture, results.witness->settings))
      answers.insert(group.consensus.answer);
  }
  return answers;
}

void AddUnitCase(const std::string& unit, const CaseResults& case_results,
                 const DeviceResults& results, v1::Reach& reach) {
  const std::set<Answer> standing = StandingAnswers(case_results, results);
  const bool is_right = results.failed_self_checks == 0 && results.answers.size() == 1 &&
                        standing.contains(results.answers.begin()->first);
  auto& units = is_right ? *reach.mutable_units() : *reach.mutable_wrong_units();
  if ((results.finished || !is_right) && std::ranges::count(units, unit) == 0) *units.Add() = unit;
  for (const Attempt& attempt : results.work->attempts) {
    const v1::Outcome& outcome = attempt.outcome;
    if (outcome.is_partial()) continue;
    if (outcome.has_screen() &&
        (!reach.has_screens() || outcome.screen().sms_reached() < reach.screens().sms_reached())) {
      *reach.mutable_screens() = outcome.screen();
    }
    if (outcome.has_sweep() &&
        (!reach.has_sweep() || outcome.sweep().swept_bytes() > reach.sweep().swept_bytes())) {
      *reach.mutable_sweep() = outcome.sweep();
    }
  }
}

// The cases that checked less than usual, by device and reason.
using LimitedCases = std::map<std::pair<std::string, std::string>, std::vector<std::string>>;

// A sweep is small if it covered less than half of the share of the card that it was asked to.
void NoteSmallSweeps(const v1::Case& spec, const DeviceResults& results, LimitedCases& limited) {
  for (const Attempt& attempt : results.work->attempts) {
    const v1::SweepReach& sweep = attempt.outcome.sweep();
    if (attempt.is_rerun || !attempt.outcome.has_sweep()) continue;
    if (!sweep.was_held() &&
        sweep.swept_bytes() >= sweep.memory_bytes() / 200 * spec.memory().percent())
      continue;
    return limited[{results.witness->name, sentences::SmallSweep(sweep)}].push_back(CaseName(spec));
  }
}

void NoteMissedGuesses(const v1::Case& spec, const CaseResults& case_results,
                       LimitedCases& limited) {
  for (const Group& group : case_results.groups) {
    if (!group.consensus.references.missed_a_guess) continue;
    for (const std::string& device : NamesOf(group.Members()))
      limited[{device, sentences::MissedAGuess(group.platform)}].push_back(CaseName(spec));
  }
}

}  // namespace

std::vector<Symptom> FindCardReports(const std::vector<CaseResults>& cases) {
  std::vector<Symptom> symptoms;
  for (const CaseResults& case_results : cases) {
    for (const DeviceResults* results : case_results.all) {
      std::optional<v1::Conditions> reported;
      for (const Attempt& attempt : results->work->attempts) {
        if (!ReportsAFault(attempt.outcome.conditions())) continue;
        MergeConditions(reported ? *reported : reported.emplace(), attempt.outcome.conditions());
      }
      if (!reported) continue;
      symptoms.push_back(
          {.kind = v1::FINDING_KIND_DEVICE_ERROR,
           .case_index = case_results.index,
           .comparison = std::make_shared<ComparedResults>(ComparedResults{.compared = {results}}),
           .blamed = {results},
           .subjects = CardSubjects(kReportsOf, {results}),
           .summary = sentences::CardReported(*reported),
           .topic = v1::TOPIC_CARD_REPORTS});
    }
  }
  return symptoms;
}

void DescribeReach(const Evidence& evidence, const std::vector<CaseResults>& cases,
                   v1::Coverage& coverage) {
  std::map<std::string, v1::Reach> by_device;
  LimitedCases limited;
  for (const CaseResults& case_results : cases) {
    const v1::Case& spec = evidence.suite.cases(case_results.index).spec();
    NoteMissedGuesses(spec, case_results, limited);
    const std::string unit = KindOf(spec).UnitOf(spec);
    for (const DeviceResults* results : case_results.all) {
      if (unit.empty() || results->answers.empty() || results->work->carried_from != 0) continue;
      AddUnitCase(unit, case_results, *results, by_device[results->witness->name]);
      NoteSmallSweeps(spec, *results, limited);
    }
  }
  for (auto& [device, reach] : by_device) {
    auto& units = *reach.mutable_units();
    const auto is_also_wrong = [&wrong = reach.wrong_units()](const std::string& it) {
      return std::ranges::count(wrong, it) > 0;
    };
    units.erase(std::remove_if(units.begin(), units.end(), is_also_wrong), units.end());
    reach.set_device(device);
    *coverage.add_reach() = std::move(reach);
  }
  for (const auto& [key, names] : limited) {
    v1::Gap& gap = *coverage.add_limited();
    gap.set_device(key.first);
    gap.set_reason(key.second);
    gap.mutable_cases()->Add(names.begin(), names.end());
  }
}

v1::Locations LocationsOf(const DeviceResults& results) {
  v1::Locations locations;
  for (const Attempt& attempt : results.work->attempts)
    MergeLocations(locations, attempt.outcome.locations());
  return locations;
}

}  // namespace reprofarm
