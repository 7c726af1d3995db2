#include "coordinator/verdict/coverage.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "proto/case.h"

namespace reprofarm {
namespace {

template <typename Gaps>
void CopyGaps(const Gaps& gaps, google::protobuf::RepeatedPtrField<v1::Gap>& out) {
  for (const auto& [key, cases] : gaps) {
    v1::Gap& gap = *out.Add();
    gap.set_device(key.first);
    gap.set_reason(key.second);
    gap.mutable_cases()->Add(cases.begin(), cases.end());
  }
}

}  // namespace

bool CoverageCounter::AddCase(int case_index, const std::vector<const Testimony*>& testimonies) {
  const std::string name = CaseName(evidence_.suite.cases(case_index).spec());
  int64_t devices = 0;
  std::set<std::string> architectures;
  for (const Testimony* testimony : testimonies) {
    AddTestimony(*testimony, name);
    if (!testimony->finished) continue;
    ++devices;
    architectures.insert(testimony->witness->architecture);
  }

  bool is_covered = true;
  const auto fall_short = [&](bool& met, const std::string& how) {
    cases_by_shortfall_[how].push_back(name);
    is_covered = met = false;
  };
  if (devices == 0) {
    fall_short(has_two_witnesses_, "no device finished");
  } else if (devices == 1 && evidence_.known_answers[case_index].empty()) {
    fall_short(has_two_witnesses_, "one witness is too few, and there is no known answer, for");
  }
  const v1::Requirements& required = evidence_.suite.require();
  if (devices < required.devices()) {
    fall_short(meets_requirements_, Cat("the suite requires ", Count(required.devices(), "device"),
                                        ", and ", devices, " finished"));
  }
  for (const std::string& architecture : required.architectures()) {
    if (architectures.contains(architecture)) continue;
    fall_short(meets_requirements_,
               Cat("the suite requires ", architecture, ", and no such device finished"));
  }
  return is_covered;
}

void CoverageCounter::AddTestimony(const Testimony& testimony, const std::string& case_name) {
  for (const auto& [answer, executions] : testimony.answers) {
    if (answer != kNonFiniteAnswer) counts_.set_executions(counts_.executions() + executions);
  }
  const std::string& device = testimony.witness->name;
  if (testimony.finished) {
    counts_.set_expected(counts_.expected() + 1);
    counts_.set_ran(counts_.ran() + 1);
    if (!testimony.problem.empty()) retried_[{device, testimony.problem}].push_back(case_name);
  } else if (!testimony.work->assigned) {
    not_expected_[{device, "above its cost cap; raise it with --cost-cap"}].push_back(case_name);
  } else if (testimony.work->withdrawn && testimony.problem.empty()) {
    not_expected_[{device, "its --once agent left"}].push_back(case_name);
  } else {
    counts_.set_expected(counts_.expected() + 1);
    missing_[{device, WhyMissing(testimony)}].push_back(case_name);
  }
}

std::string CoverageCounter::WhyMissing(const Testimony& testimony) const {
  if (!testimony.problem.empty()) return testimony.problem;
  if (!testimony.witness->connected) return "its agent is not connected";
  return evidence_.state == v1::RUN_STATE_RUNNING ? "not finished yet" : "the run ended first";
}

v1::Coverage CoverageCounter::Finish() const {
  v1::Coverage coverage = counts_;
  std::set<std::string> roster;
  for (const Witness& witness : evidence_.witnesses) roster.insert(witness.name);
  coverage.mutable_roster()->Add(roster.begin(), roster.end());
  CopyGaps(missing_, *coverage.mutable_missing());
  CopyGaps(not_expected_, *coverage.mutable_not_expected());
  CopyGaps(retried_, *coverage.mutable_retried());

  if (evidence_.state == v1::RUN_STATE_CANCELLED) coverage.add_shortfalls("the run was cancelled");
  if (roster.empty())
    coverage.add_shortfalls("no device is on the roster; start an agent that the suite selects");
  for (const std::string& untested : evidence_.untested) coverage.add_shortfalls(untested);
  std::set<std::string> missing;
  for (const auto& [key, cases] : missing_) missing.insert(key.first);
  // The small term keeps 29% of 100 from being 28.
  const double allowed = std::floor(
      (evidence_.suite.require().allow_missing() * static_cast<double>(roster.size())) + 1e-9);
  if (static_cast<double>(missing.size()) > allowed) {
    coverage.add_shortfalls(Cat(missing.size(), " of ", Count(std::ssize(roster), "device"),
                                " left cases undone: ", ListSome(missing)));
  }
  for (const auto& [how, cases] : cases_by_shortfall_) {
    coverage.add_shortfalls(
        Cat(how, ' ', Count(std::ssize(cases), "case"), ": ", ListSome(cases, 3)));
  }
  return coverage;
}

}  // namespace reprofarm
