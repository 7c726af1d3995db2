#include "coordinator/verdict/judge.h"

#include <algorithm>

#include "base/text.h"
#include "coordinator/verdict/coverage.h"
#include "coordinator/verdict/findings.h"
#include "proto/case.h"

namespace reprofarm {
namespace {

using Testimonies = std::vector<const Testimony*>;

void SummarizeTimings(const Testimonies& testimonies, v1::Cell& cell) {
  std::vector<const v1::Timing*> timings;
  for (const Testimony* testimony : testimonies) {
    for (const Attempt& attempt : testimony->work->attempts) {
      if (attempt.variation == 0 && attempt.outcome.has_timing()) {
        timings.push_back(&attempt.outcome.timing());
      }
    }
  }
  if (timings.empty()) return;
  const auto ranked = [&](double (v1::Timing::*field)() const, size_t rank) {
    std::ranges::sort(timings, {}, field);
    return std::invoke(field, timings[rank]);
  };
  const size_t middle = (timings.size() - 1) / 2;
  v1::Timing& timing = *cell.mutable_timing();
  timing.set_warm_up_microseconds(ranked(&v1::Timing::warm_up_microseconds, middle));
  timing.set_median_microseconds(ranked(&v1::Timing::median_microseconds, middle));
  timing.set_least_microseconds(ranked(&v1::Timing::least_microseconds, 0));
  timing.set_most_microseconds(ranked(&v1::Timing::most_microseconds, timings.size() - 1));
}

v1::Cell MakeCell(const std::string& architecture, Testimonies testimonies,
                  const Digest& known_answer) {
  std::erase_if(testimonies,
                [&](const Testimony* t) { return t->witness->architecture != architecture; });
  v1::Cell cell;
  cell.set_architecture(architecture);
  for (const v1::Side& side : AnswerSides(testimonies, known_answer)) {
    if (!side.devices().empty()) *cell.add_sides() = side;
  }
  SummarizeTimings(testimonies, cell);
  return cell;
}

void DescribeGroups(const v1::SuiteCase& suite_case, const std::vector<Group>& groups,
                    v1::CaseReport& case_report) {
  std::set<Digest> leading_digests;
  for (const Group& group : groups) {
    v1::Group& described = *case_report.add_groups();
    described.set_platform(group.platform);
    described.set_variation(VariationName(suite_case.variations(group.variation)));
    for (v1::Side& side : AnswerSides(group.Testimonies())) {
      *described.add_sides() = std::move(side);
    }
    described.set_witnessed(group.IsWitnessed());
    leading_digests.insert(described.sides(0).digest());
  }
  case_report.set_groups_differ(leading_digests.size() > 1);
}

v1::Verdict VerdictOf(bool has_findings, bool is_covered) {
  if (has_findings) return v1::VERDICT_FAIL;
  return is_covered ? v1::VERDICT_PASS : v1::VERDICT_INCOMPLETE;
}

void JudgeCase(const Evidence& evidence, int index, CoverageCounter& coverage, v1::Report& report) {
  const v1::SuiteCase& suite_case = evidence.suite.cases(index);
  const Digest& known_answer = evidence.known_answers[index];
  std::vector<Testimony> owned;
  owned.reserve(evidence.witnesses.size());
  Testimonies testimonies;
  for (const Witness& witness : evidence.witnesses) {
    testimonies.push_back(&owned.emplace_back(witness, suite_case, index));
  }

  std::vector<Group> groups;
  std::vector<v1::Finding> findings;
  if (IsJudgedByGroup(suite_case)) {
    groups = FormGroups(evidence, testimonies);
    findings = FindDisagreementsInGroups(suite_case, testimonies, groups);
  } else {
    findings = FindDisagreements(suite_case, known_answer, testimonies);
  }
  for (v1::Finding& finding : findings) {
    finding.set_id(Cat(evidence.run, '-', report.findings_size() + 1));
    *report.add_findings() = finding;
  }
  v1::CaseReport& case_report = *report.add_cases();
  case_report.set_name(CaseName(suite_case.spec()));
  case_report.set_id(CaseId(suite_case.spec()));
  case_report.set_known_answer(known_answer);
  case_report.set_verdict(
      VerdictOf(!findings.empty(), coverage.AddCase(index, testimonies, groups)));
  DescribeGroups(suite_case, groups, case_report);
  for (const std::string& architecture : report.architectures()) {
    *case_report.add_cells() = MakeCell(architecture, testimonies, known_answer);
  }
}

}  // namespace

Judgement Judge(const Evidence& evidence) {
  const auto& required = evidence.suite.require().architectures();
  std::set<std::string> architectures(required.begin(), required.end());
  for (const Witness& witness : evidence.witnesses) architectures.insert(witness.architecture);

  v1::Report report;
  report.mutable_architectures()->Add(architectures.begin(), architectures.end());
  CoverageCounter coverage(evidence);
  for (int index = 0; index < evidence.suite.cases_size(); ++index) {
    JudgeCase(evidence, index, coverage, report);
  }
  *report.mutable_coverage() = coverage.Finish();
  report.set_verdict(VerdictOf(
      !report.findings().empty(),
      report.coverage().shortfalls().empty() && evidence.state == v1::RUN_STATE_FINISHED));
  return {.report = std::move(report),
          .meets_requirements = coverage.meets_requirements(),
          .has_two_witnesses = coverage.has_two_witnesses()};
}

}  // namespace reprofarm
