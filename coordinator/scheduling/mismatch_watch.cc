#include "coordinator/scheduling/mismatch_watch.h"

#include "coordinator/scheduling/expectations.h"
#include "coordinator/verdict/references.h"
#include "proto/cases/case.h"
#include "proto/conditions.h"

namespace reprofarm {

void MismatchWatch::See(Store& store, const v1::SuiteCase& suite_case, const StoredTask& task,
                        const v1::Result& result) {
  const v1::Outcome& outcome = result.outcome();
  const v1::ProblemKind problem = outcome.problem().kind();
  has_mismatch_ |= outcome.digests_size() > 1 || outcome.self_checks().failures() > 0 ||
                   outcome.inputs_changed() || ReportsAFault(outcome.conditions()) ||
                   problem == v1::PROBLEM_KIND_FAILED || problem == v1::PROBLEM_KIND_STALE_MODEL ||
                   problem == v1::PROBLEM_KIND_NON_FINITE;
  if (has_mismatch_ || outcome.digests().empty()) return;

  const Digest& digest = outcome.digests(0).digest();
  const bool is_by_group = IsJudgedByGroup(suite_case);
  const std::string seen = outcome.input_digest() + digest;
  const auto [first, is_new] =
      first_.try_emplace({task.case_index, is_by_group ? task.variation_index : 0,
                          is_by_group ? result.environment().model() : ""},
                         seen);
  has_mismatch_ = first->second != seen;
  if (!is_new) return;
  const v1::Environment& environment = result.environment();
  const v1::Expectation* expected = FindExpectation(
      suite_case, DiffersByArchitecture(suite_case.spec())
                      ? TensorArchitecture(environment.architecture(), environment.settings())
                      : "");
  const Digest known = expected == nullptr ? CommonAnswer(suite_case) : expected->digest();
  has_mismatch_ = (!known.empty() && digest != known) ||
                  (expected != nullptr && expected->sample() != outcome.digests(0).sample()) ||
                  store.findings().IsRefuted(CaseId(suite_case.spec()), digest);
}

}  // namespace reprofarm
