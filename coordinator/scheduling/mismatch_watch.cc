#include "coordinator/scheduling/mismatch_watch.h"

#include "coordinator/scheduling/known_answers.h"
#include "proto/cases/case.h"

namespace reprofarm {

void MismatchWatch::See(Store& store, const v1::SuiteCase& suite_case, const StoredTask& task,
                        const v1::Result& result) {
  const v1::Outcome& outcome = result.outcome();
  const v1::ProblemKind problem = outcome.problem().kind();
  has_mismatch_ |= outcome.digests_size() > 1 || outcome.self_checks().failures() > 0 ||
                   outcome.inputs_changed() || problem == v1::PROBLEM_KIND_FAILED ||
                   problem == v1::PROBLEM_KIND_STALE_MODEL ||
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
  const Digest id = CaseId(suite_case.spec());
  const Digest known = KnownAnswer(id);
  has_mismatch_ = (!known.empty() && digest != known) || store.findings().IsRefuted(id, digest);
}

}  // namespace reprofarm
