#include "coordinator/verdict/coverage.h"

#include <algorithm>
#include <cmath>

#include "proto/cases/case.h"
#include "proto/environment.h"
#include "report/sentences/coverage.h"

namespace reprofarm {
namespace {

template <typename Gaps>
std::set<std::string> DevicesOf(const Gaps& gaps) {
  std::set<std::string> devices;
  for (const auto& [key, cases] : gaps) devices.insert(key.first);
  return devices;
}

std::string WhyUnwitnessed(const CaseResults& case_results, const WitnessRule& rule,
                           const ResultsList& finished) {
  if (finished.empty()) return sentences::kNoneFinished;
  const auto& sampled = case_results.consensus.references.sampled;
  if (sampled && sampled->empty()) return sentences::kNoRightSample;
  const auto is_cpu = [](const DeviceResults* results) {
    return !IsGpu(results->witness->architecture);
  };
  if (rule.has_one_processor && std::ranges::count_if(finished, is_cpu) > 1)
    return sentences::kOneProcessor;
  if (!case_results.groups.empty()) return sentences::kNoWitnessInGroups;
  if (rule.Supporters(case_results.all, case_results.consensus).size() < finished.size())
    return sentences::kTooFewAgreed;
  const auto is_faulty = [&](const DeviceResults* results) {
    return rule.faulty.contains(results->witness->name);
  };
  if (rule.is_strict && std::ranges::any_of(finished, is_faulty)) return sentences::kFaultyWitness;
  if (finished.size() > 1) return sentences::kNoSecondCard;
  return sentences::kOneWitness;
}

std::string WhyItLacks(const v1::Case& spec, const RosterDevice& witness) {
  if (!IsGpu(witness.architecture))
    return UsesLibrary(spec) ? sentences::NeedsGpu(spec.arithmetic()) : sentences::kUnitOfGpus;
  return ExistsOn(spec, witness.architecture) ? sentences::kRunsOlderCode : sentences::kLacksType;
}

bool LacksBaseline(const CaseResults& case_results) {
  if (case_results.groups.empty()) return case_results.consensus.references.baseline.empty();
  return std::ranges::any_of(case_results.groups, [](const Group& it) {
    return it.consensus.references.baseline.empty();
  });
}

}  // namespace

bool CoverageCounter::LeaveOutIfNoDeviceCanRun(const CaseResults& case_results) {
  const v1::Case& spec = evidence_.suite.cases(case_results.index).spec();
  const auto can_run = [&](const DeviceResults* it) {
    return it->work->assigned || ExistsOn(spec, it->witness->architecture, it->witness->settings);
  };
  const auto is_gpu = [](const DeviceResults* it) { return IsGpu(it->witness->architecture); };
  const auto is_required = [&](const std::string& it) { return ExistsOn(spec, it); };
  if (case_results.all.empty() || std::ranges::any_of(case_results.all, can_run) ||
      std::ranges::any_of(evidence_.suite.require().architectures(), is_required) ||
      (UsesLibrary(spec) && std::ranges::none_of(case_results.all, is_gpu))) {
    return false;
  }
  const std::string name = CaseName(spec);
  for (const DeviceResults* results : case_results.all) AddResults(*results, spec, name);
  return true;
}

bool CoverageCounter::AddCase(const CaseResults& case_results, const WitnessRule& rule) {
  ++added_cases_;
  const v1::SuiteCase& suite_case = evidence_.suite.cases(case_results.index);
  const std::string name = CaseName(suite_case.spec());
  for (const DeviceResults* results : case_results.all)
    AddResults(*results, suite_case.spec(), name);
  const ResultsList finished = Where(case_results.all, &DeviceResults::finished);
  const bool is_by_group = IsJudgedByGroup(suite_case);
  const ResultsList witnessed =
      is_by_group ? AddGroups(case_results, rule, name) : AddWhole(case_results, rule);

  std::vector<std::string> shortfalls;
  if (witnessed.empty()) {
    shortfalls.push_back(WhyUnwitnessed(case_results, rule, finished));
    has_two_witnesses_ = false;
  }
  WitnessRule lenient = rule;
  lenient.is_strict = false;
  std::vector<std::string> unmet =
      RequirementShortfalls(suite_case.spec(), lenient, finished, sentences::kFinished);
  if (!unmet.empty()) {
    meets_requirements_ = false;
  } else if (is_by_group || !witnessed.empty()) {
    // The required devices have come. What they lack is a witness, for which a run waits briefly.
    unmet = RequirementShortfalls(suite_case.spec(), rule, witnessed,
                                  is_by_group ? sentences::kHadSecondWitness : sentences::kAgreed);
  }
  shortfalls.insert(shortfalls.end(), unmet.begin(), unmet.end());
  if (evidence_.suite.require().baseline() && !suite_case.fresh_seed() &&
      LacksBaseline(case_results)) {
    shortfalls.emplace_back(sentences::kLacksBaseline);
  }
  if (case_results.lacks_values) shortfalls.emplace_back(sentences::kLacksValues);
  for (const std::string& how : shortfalls) cases_by_shortfall_[how].push_back(name);
  return shortfalls.empty();
}

ResultsList CoverageCounter::AddWhole(const CaseResults& case_results, const WitnessRule& rule) {
  for (const DeviceResults* results : case_results.all) AddExecutions(*results);
  const ResultsList supporters = rule.Supporters(case_results.all, case_results.consensus);
  return rule.AreEnough(supporters, case_results.consensus) ? supporters : ResultsList();
}

ResultsList CoverageCounter::AddGroups(const CaseResults& case_results, const WitnessRule& rule,
                                       const std::string& case_name) {
  std::set<const RosterDevice*> left_out;
  std::set<Gaps::key_type> gaps;
  for (const Group& group : case_results.groups) {
    const ResultsList supporters = rule.Supporters(group.Members(), group.consensus);
    const bool is_witnessed = rule.AreEnough(supporters, group);
    const std::set<const DeviceResults*> counted(supporters.begin(), supporters.end());
    for (const DeviceResults& member : group.members) {
      if (is_witnessed) AddExecutions(member);
      if (!member.finished) continue;
      if (!is_witnessed || !counted.contains(&member)) left_out.insert(member.witness);
      if (is_witnessed) continue;
      gaps.emplace(member.witness->name, sentences::AloneOn(group.platform));
    }
  }
  for (const Gaps::key_type& gap : gaps) unwitnessed_[gap].push_back(case_name);
  if (!gaps.empty()) has_two_witnesses_ = false;
  return Where(case_results.all, [&](const DeviceResults& results) {
    return results.finished && !left_out.contains(results.witness);
  });
}

std::vector<std::string> CoverageCounter::RequirementShortfalls(const v1::Case& spec,
                                                                const WitnessRule& rule,
                                                                const ResultsList& devices,
                                                                std::string_view did) const {
  const v1::Requirements& required = evidence_.suite.require();
  const ResultsList counted =
      Where(devices, [&](const DeviceResults& results) { return rule.CanBeWitness(results); });
  std::vector<std::string> shortfalls;
  if (const int64_t cards = rule.CountWitnesses(counted); cards < required.devices()) {
    shortfalls.push_back(sentences::LacksDevices(required.devices(), cards, did));
  }
  for (const std::string& architecture : required.architectures()) {
    const auto has_it = [&](const DeviceResults* results) {
      return results->witness->architecture == architecture;
    };
    if (std::ranges::any_of(counted, has_it) || !ExistsOn(spec, architecture)) continue;
    shortfalls.push_back(sentences::LacksArchitecture(architecture, did));
  }
  return shortfalls;
}

void CoverageCounter::AddExecutions(const DeviceResults& results) {
  if (results.work->carried_from != 0) return;
  for (const auto& [answer, executions] : results.answers) {
    if (answer != kNonFiniteAnswer) counts_.set_executions(counts_.executions() + executions);
  }
}

void CoverageCounter::AddResults(const DeviceResults& results, const v1::Case& spec,
                                 const std::string& case_name) {
  const std::string& device = results.witness->name;
  const v1::DeviceState state = results.witness->state;
  counts_.set_self_checks(counts_.self_checks() + results.self_checks);
  if (!results.log.empty()) logs_.try_emplace({device, results.problem}, results.log);
  if (results.finished && results.work->carried_from != 0) {
    counts_.set_expected(counts_.expected() + 1);
    counts_.set_carried_over(counts_.carried_over() + 1);
    recent_[{device, sentences::CarriedFrom(results.work->carried_from)}].push_back(case_name);
  } else if (results.finished) {
    counts_.set_expected(counts_.expected() + 1);
    counts_.set_ran(counts_.ran() + 1);
    if (!results.problem.empty()) retried_[{device, results.problem}].push_back(case_name);
  } else if (!results.work->assigned) {
    const RosterDevice& witness = *results.witness;
    const bool is_capped = ExistsOn(spec, witness.architecture, witness.settings);
    const std::string reason = is_capped ? sentences::kAboveCostCap : WhyItLacks(spec, witness);
    not_expected_[{device, reason}].push_back(case_name);
    if (is_capped) left_out_[{device, sentences::kCapped}].push_back(case_name);
  } else if (IsExcused(results)) {
    const std::string reason = state == v1::DEVICE_STATE_IN_SERVICE
                                   ? sentences::kOnceAgentLeft
                                   : sentences::OutOfService(state);
    not_expected_[{device, reason}].push_back(case_name);
  } else {
    counts_.set_expected(counts_.expected() + 1);
    missing_[{device, WhyMissing(results)}].push_back(case_name);
  }
}

// An agent that goes away in mid-task is not excused, since it may have hung on that task.
bool CoverageCounter::IsExcused(const DeviceResults& results) const {
  const RosterDevice& witness = *results.witness;
  return results.work->withdrawn && results.problem.empty() && !evidence_.names_its_devices &&
         (!witness.has_task_in_hand || witness.state != v1::DEVICE_STATE_IN_SERVICE);
}

std::string CoverageCounter::WhyMissing(const DeviceResults& results) const {
  if (!results.problem.empty()) return results.problem;
  const RosterDevice& witness = *results.witness;
  if (results.work->withdrawn && witness.state != v1::DEVICE_STATE_IN_SERVICE)
    return sentences::OutOfService(witness.state);
  if (results.work->withdrawn && witness.has_task_in_hand && witness.paused.empty())
    return sentences::kAgentLeftMidTask;
  if (!results.witness->connected) return sentences::kNotConnected;
  if (!results.witness->paused.empty()) return results.witness->paused;
  return evidence_.state == v1::RUN_STATE_RUNNING ? sentences::kNotFinishedYet
                                                  : sentences::kRunEndedFirst;
}

// A result that was compared with nothing checks its device no more than a missing one does, so
// both draw on allow_missing.
void CoverageCounter::AddRosterShortfalls(v1::Coverage& coverage) const {
  const std::set<std::string> missing = DevicesOf(missing_);
  const std::set<std::string> unwitnessed = DevicesOf(unwitnessed_);
  std::set<std::string> unchecked = missing;
  unchecked.insert(unwitnessed.begin(), unwitnessed.end());
  // The small term keeps 29% of 100 from being 28.
  const double allowed =
      std::floor((evidence_.suite.require().allow_missing() * coverage.roster_size()) + 1e-9);
  if (static_cast<double>(unchecked.size()) <= allowed) return;
  const auto add = [&](const std::set<std::string>& devices, std::string_view what) {
    if (devices.empty()) return;
    coverage.add_shortfalls(sentences::OfDevices(what, devices, coverage.roster_size()));
  };
  add(missing, sentences::kLeftCasesUndone);
  add(unwitnessed, sentences::kWentUnchecked);
}

void CoverageCounter::CopyGaps(const Gaps& gaps,
                               google::protobuf::RepeatedPtrField<v1::Gap>& out) const {
  for (const auto& [key, cases] : gaps) {
    v1::Gap& gap = *out.Add();
    gap.set_device(key.first);
    gap.set_reason(key.second);
    gap.mutable_cases()->Add(cases.begin(), cases.end());
    if (const auto log = logs_.find(key); log != logs_.end()) {
      gap.mutable_log()->Add(log->second.begin(), log->second.end());
    }
  }
}

// A device that was left out at the submission may have joined since, and one of the roster may
// have left service.
CoverageCounter::Gaps CoverageCounter::LeftOut(const std::set<std::string>& roster) const {
  Gaps gaps = left_out_;
  for (const v1::Gap& gap : evidence_.left_out) {
    if (!roster.contains(gap.device())) gaps[{gap.device(), gap.reason()}];
  }
  for (const RosterDevice& witness : evidence_.witnesses) {
    if (witness.state != v1::DEVICE_STATE_IN_SERVICE &&
        std::ranges::any_of(witness.cases, &CaseWork::withdrawn)) {
      gaps[{witness.name, sentences::LeftService(witness.state)}];
    }
  }
  return gaps;
}

v1::Coverage CoverageCounter::Finish() const {
  v1::Coverage coverage = counts_;
  std::set<std::string> roster;
  for (const RosterDevice& witness : evidence_.witnesses) roster.insert(witness.name);
  coverage.mutable_roster()->Add(roster.begin(), roster.end());
  CopyGaps(missing_, *coverage.mutable_missing());
  CopyGaps(not_expected_, *coverage.mutable_not_expected());
  CopyGaps(retried_, *coverage.mutable_retried());
  CopyGaps(unwitnessed_, *coverage.mutable_unwitnessed());
  CopyGaps(recent_, *coverage.mutable_recent());
  CopyGaps(LeftOut(roster), *coverage.mutable_left_out());

  if (evidence_.state == v1::RUN_STATE_CANCELLED) coverage.add_shortfalls(sentences::kCancelled);
  if (roster.empty()) coverage.add_shortfalls(sentences::kEmptyRoster);
  if (!roster.empty() && added_cases_ == 0) coverage.add_shortfalls(sentences::kNoCaseApplies);
  if (IsAllCarriedOver()) coverage.add_shortfalls(sentences::kAllCarriedOver);
  for (const std::string& untested : evidence_.untested) coverage.add_shortfalls(untested);
  AddRosterShortfalls(coverage);
  for (const auto& [how, cases] : cases_by_shortfall_)
    coverage.add_shortfalls(sentences::OfCases(how, cases));
  return coverage;
}

}  // namespace reprofarm
