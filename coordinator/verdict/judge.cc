#include "coordinator/verdict/judge.h"

#include <algorithm>

#include "coordinator/verdict/coverage.h"
#include "coordinator/verdict/crashes.h"
#include "coordinator/verdict/examination.h"
#include "coordinator/verdict/hardware.h"
#include "coordinator/verdict/timing.h"
#include "proto/cases/case.h"
#include "proto/conditions.h"
#include "report/sentences/coverage.h"

namespace reprofarm {
namespace {

void SummarizeTimings(const ResultsList& devices, v1::Cell& cell) {
  std::vector<const v1::Timing*> timings;
  for (const DeviceResults* results : devices) {
    for (const Attempt& attempt : results->work->attempts) {
      if (attempt.variation == 0 && attempt.outcome.has_timing()) {
        timings.push_back(&attempt.outcome.timing());
      }
    }
  }
  if (timings.empty()) return;
  const auto ranked = [&](double (v1::Timing::*field)() const, int64_t rank) {
    std::ranges::nth_element(timings, timings.begin() + rank, {}, field);
    return std::invoke(field, timings[rank]);
  };
  const int64_t last = std::ssize(timings) - 1;
  const int64_t middle = last / 2;
  v1::Timing& timing = *cell.mutable_timing();
  timing.set_warm_up_microseconds(ranked(&v1::Timing::warm_up_microseconds, middle));
  timing.set_median_microseconds(ranked(&v1::Timing::median_microseconds, middle));
  timing.set_least_microseconds(ranked(&v1::Timing::least_microseconds, 0));
  timing.set_most_microseconds(ranked(&v1::Timing::most_microseconds, last));
  for (const v1::Timing* one : timings) {
    if (!one->marks().empty()) AddDistinct(*timing.mutable_marks(), one->marks());
  }
}

v1::Cell MakeCell(const std::string& architecture, ResultsList devices,
                  const References& references) {
  std::erase_if(devices, [&](const DeviceResults* results) {
    return results->witness->architecture != architecture;
  });
  v1::Cell cell;
  cell.set_architecture(architecture);
  for (const v1::Side& side : ReportedSides(devices, references)) {
    if (!side.devices().empty()) *cell.add_sides() = side;
  }
  SummarizeTimings(devices, cell);
  return cell;
}

void DescribeGroups(const v1::SuiteCase& suite_case, const CaseResults& case_results,
                    const WitnessRule& rule, const WitnessRule& approval_rule,
                    v1::CaseReport& case_report) {
  std::set<Digest> leading_digests;
  for (const Group& group : case_results.groups) {
    const ResultsList members = group.Members();
    v1::Group& described = *case_report.add_groups();
    described.set_platform(group.platform);
    described.set_variation(group.variation);
    described.set_known_answer(group.consensus.references.known_answer);
    for (v1::Side& side : ReportedSides(members)) {
      side.set_known_answer(!side.digest().empty() && !side.failed_self_check() &&
                            side.digest() == described.known_answer());
      *described.add_sides() = std::move(side);
    }
    described.set_witnessed(rule.AreEnough(rule.Supporters(members, group.consensus), group));
    described.set_baseline(group.consensus.references.baseline);
    if (!suite_case.fresh_seed())
      described.set_approvable(approval_rule.Approvable(members, group.consensus));
    leading_digests.insert(described.sides(0).digest());
  }
  // That architectures differ as they should is no news.
  case_report.set_groups_differ(leading_digests.size() > 1 &&
                                !DiffersByArchitecture(suite_case.spec()));
}

v1::Verdict VerdictOf(bool fails, bool is_covered) {
  if (fails) return v1::VERDICT_FAIL;
  return is_covered ? v1::VERDICT_PASS : v1::VERDICT_INCOMPLETE;
}

void ReportCase(const Evidence& evidence, const CaseResults& case_results, const WitnessRule& rule,
                const WitnessRule& approval_rule, bool is_covered, v1::Report& report) {
  const v1::SuiteCase& suite_case = evidence.suite.cases(case_results.index);
  const References& references = case_results.consensus.references;
  v1::CaseReport& case_report = *report.add_cases();
  case_report.set_name(CaseName(suite_case.spec()));
  case_report.set_id(CaseId(suite_case.spec()));
  case_report.set_verdict(VerdictOf(case_results.fails, is_covered));
  case_report.set_known_answer(references.known_answer);
  case_report.set_baseline(references.baseline);
  if (suite_case.fresh_seed()) {
    case_report.set_fresh_seed(SeedOf(suite_case.spec()));
  } else {
    case_report.set_approvable(approval_rule.Approvable(case_results.all, case_results.consensus));
  }
  DescribeGroups(suite_case, case_results, rule, approval_rule, case_report);
  for (const std::string& architecture : report.architectures()) {
    *case_report.add_cells() = MakeCell(architecture, case_results.all, references);
  }
}

void ChooseCompared(CaseResults& case_results) {
  for (const DeviceResults* whole : case_results.all) {
    if (whole->answers.size() <= 1) {
      case_results.compared.push_back(whole);
      continue;
    }
    std::vector<const Attempt*> attempts;
    for (const Attempt& attempt : whole->work->attempts) {
      if (HasAnswer(attempt.outcome)) attempts.push_back(&attempt);
    }
    for (DeviceResults& part : ByEnvironment(*whole, attempts))
      case_results.compared.push_back(&case_results.parts.emplace_back(std::move(part)));
  }
}

std::vector<CaseResults> CollectCaseResults(const Evidence& evidence) {
  std::multimap<std::string_view, const RosterDevice*> by_name;
  for (const RosterDevice& witness : evidence.witnesses) by_name.emplace(witness.name, &witness);
  std::vector<CaseResults> cases(evidence.suite.cases_size());
  for (int index = 0; index < std::ssize(cases); ++index) {
    const v1::SuiteCase& suite_case = evidence.suite.cases(index);
    CaseResults& case_results = cases[index];
    case_results.index = index;
    case_results.owned.reserve(by_name.size());
    for (const auto& [name, witness] : by_name) {
      case_results.all.push_back(&case_results.owned.emplace_back(*witness, suite_case, index));
    }
    if (IsJudgedByGroup(suite_case)) {
      case_results.groups = FormGroups(evidence, case_results.all, suite_case);
    } else {
      ChooseCompared(case_results);
    }
  }
  return cases;
}

// Returns a strict rule for each case.
std::vector<WitnessRule> RulesFor(const Evidence& evidence, const std::set<std::string>& faulty) {
  std::vector<WitnessRule> rules;
  for (const v1::SuiteCase& it : evidence.suite.cases()) {
    // Each back end has its own code for our arithmetics, but they share programs and libraries.
    const bool shares_code = KindOf(it.spec()).IsUsersProgram() || UsesLibrary(it.spec());
    rules.push_back(
        {.faulty = faulty, .has_one_processor = evidence.shares_processor && shares_code});
  }
  return rules;
}

std::set<std::string> NamesIn(const std::vector<OpenFault>& faults) {
  std::set<std::string> names;
  for (const OpenFault& fault : faults) names.insert(fault.witness->name);
  return names;
}

// The names of the devices whose card these findings prove faulty.
std::set<std::string> ProvedIn(const Evidence& evidence, const std::vector<v1::Finding>& findings) {
  std::set<std::string> cards;
  for (const v1::Finding& finding : findings) {
    for (const v1::Suspect& it : finding.suspects()) {
      if (it.is_proved()) cards.insert(it.card());
    }
  }
  std::set<std::string> names;
  for (const RosterDevice& witness : evidence.witnesses) {
    if (cards.contains(witness.Card())) names.insert(witness.name);
  }
  return names;
}

// Earlier results stand in for a device that is absent, and never for one under suspicion.
void VoidCarriedResults(const Evidence& evidence, const std::vector<v1::Finding>& shown,
                        std::vector<CaseResults>& cases) {
  std::set<std::string> cards;
  for (const std::vector<v1::Finding>* findings : {&evidence.known_findings, &shown}) {
    for (const v1::Finding& finding : *findings) {
      if (finding.has_closed() || finding.topic() == v1::TOPIC_SPEED) continue;
      for (const v1::Suspect& it : finding.suspects()) {
        if (!it.has_cleared()) cards.insert(it.card());
      }
    }
  }
  const auto void_among = [&](std::vector<DeviceResults>& devices) {
    for (DeviceResults& results : devices) {
      if (results.work->carried_from != 0 && cards.contains(results.witness->Card()))
        results.finished = false;
    }
  };
  for (CaseResults& case_results : cases) {
    void_among(case_results.owned);
    for (Group& group : case_results.groups) void_among(group.members);
  }
}

void DropCleared(const std::vector<Retest>& retests, std::vector<OpenFault>& faults) {
  std::set<std::pair<std::string, std::string>> cleared;
  for (const Retest& it : retests) {
    if (!it.why_cleared.empty()) cleared.emplace(it.finding, it.device_id);
  }
  std::erase_if(faults, [&](const OpenFault& it) {
    return cleared.contains({it.finding->id(), it.suspect->device_id()});
  });
}

void NameOpenFaults(const std::vector<OpenFault>& faults, v1::Coverage& coverage) {
  std::map<std::string, std::set<std::string>> findings_of;
  for (const OpenFault& it : faults) findings_of[it.witness->name].insert(it.finding->id());
  for (const auto& [device, ids] : findings_of) {
    v1::Gap& gap = *coverage.add_open_faults();
    gap.set_device(device);
    gap.set_reason(sentences::ProvedFaulty(ids));
  }
}

}  // namespace

Judgement Judge(const Evidence& evidence) {
  std::vector<CaseResults> cases = CollectCaseResults(evidence);
  std::vector<OpenFault> open_faults = FindOpenFaults(evidence);
  std::vector<Symptom> symptoms = Examine(evidence, open_faults, cases);
  std::ranges::move(FindFrequentCrashes(evidence, cases), std::back_inserter(symptoms));
  std::ranges::move(FindCardReports(cases), std::back_inserter(symptoms));
  std::ranges::move(FindSlowDevices(evidence, cases), std::back_inserter(symptoms));
  Findings findings = MakeFindings(evidence, symptoms, cases);
  const bool fails = std::ranges::any_of(findings.list, &v1::Finding::fails);
  VoidCarriedResults(evidence, findings.list, cases);

  // A card that this run clears is a witness in it.
  std::set<std::string> faulty = ProvedIn(evidence, findings.list);
  faulty.merge(NamesIn(open_faults));
  const std::vector<WitnessRule> strict_rules = RulesFor(evidence, faulty);
  std::vector<Retest> retests = FindRetests(evidence, cases, strict_rules, findings.list);
  DropCleared(retests, open_faults);
  const std::set<std::string> faulty_before = NamesIn(open_faults);
  faulty = ProvedIn(evidence, findings.list);
  faulty.insert(faulty_before.begin(), faulty_before.end());

  const auto& required = evidence.suite.require().architectures();
  std::set<std::string> architectures(required.begin(), required.end());
  for (const RosterDevice& witness : evidence.witnesses) architectures.insert(witness.architecture);
  v1::Report report;
  report.mutable_architectures()->Add(architectures.begin(), architectures.end());
  *report.mutable_judged() = evidence.now;
  report.mutable_findings()->Add(findings.list.begin(), findings.list.end());
  CoverageCounter coverage(evidence);
  for (const CaseResults& case_results : cases) {
    if (coverage.LeaveOutIfNoDeviceCanRun(case_results)) continue;
    // A run that fails on a card still shows in which cases that card was right.
    const WitnessRule rule{.faulty = fails ? faulty_before : faulty,
                           .is_strict = !case_results.fails,
                           .has_one_processor = strict_rules[case_results.index].has_one_processor};
    ReportCase(evidence, case_results, rule, strict_rules[case_results.index],
               coverage.AddCase(case_results, rule), report);
  }
  *report.mutable_coverage() = coverage.Finish();
  DescribeReach(evidence, cases, *report.mutable_coverage());
  NameOpenFaults(open_faults, *report.mutable_coverage());
  report.set_verdict(VerdictOf(
      fails, report.coverage().shortfalls().empty() && evidence.state == v1::RUN_STATE_FINISHED));
  return {.report = std::move(report),
          .meets_requirements = coverage.meets_requirements(),
          .has_two_witnesses = coverage.has_two_witnesses(),
          .follow_ups = std::move(findings.follow_ups),
          .diagnosis_of = std::move(findings.diagnosis_of),
          .retests = std::move(retests)};
}

}  // namespace reprofarm
