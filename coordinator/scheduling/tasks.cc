#include "coordinator/scheduling/tasks.h"

#include "coordinator/scheduling/follow_up_tasks.h"
#include "coordinator/scheduling/outcomes.h"
#include "coordinator/verdict/device_results.h"

namespace reprofarm {
namespace {

int64_t DivideUp(int64_t whole, int64_t divisor) { return (whole + divisor - 1) / divisor; }

int64_t SlicesOf(const v1::SuiteCase& suite_case, const StoredTask& task) {
  return task.round == 0 ? DivideUp(suite_case.soak_ms(), kLongestSlice.count()) : 0;
}

}  // namespace

v1::Task DescribeTask(Store& store, const StoredRun& run, const StoredTask& task) {
  const v1::SuiteCase& suite_case = run.request.suite().cases(task.case_index);
  v1::Task described;
  described.mutable_lease()->set_run_key(run.lease_key);
  described.mutable_lease()->set_task(task.id);
  described.mutable_lease()->set_attempt(task.leases);
  *described.mutable_spec() = suite_case.spec();
  *described.mutable_variation() = suite_case.variations(task.variation_index);
  described.set_repeats(task.IsConfirmation() ? kConfirmations : suite_case.repeats());
  if (task.slices > 0 || task.IsProbe()) described.set_repeats(1);
  if (const int64_t slices = SlicesOf(suite_case, task); slices > 0) {
    described.set_soak_ms(DivideUp(suite_case.soak_ms(), slices));
    described.set_pulse_ms(suite_case.pulse_ms());
  }
  described.set_wants_values(suite_case.has_tolerance());
  described.set_wants_sample(!suite_case.expected().empty() &&
                             !suite_case.expected(0).sample().empty());
  if (const auto probe = task.IsProbe() ? store.tasks().FindProbe(task.id) : std::nullopt) {
    *described.mutable_probe() = probe->probe;
  }
  return described;
}

Progression TakeResult(Store& store, const v1::SuiteCase& suite_case, StoredTask task,
                       v1::Result& result, Time now) {
  v1::Outcome& outcome = *result.mutable_outcome();
  Sanitize(outcome, task.IsProbe());
  if (!outcome.nan_output().empty() && !suite_case.allow_nan() && !outcome.has_problem()) {
    outcome.mutable_problem()->set_kind(v1::PROBLEM_KIND_SKIPPED);
    outcome.mutable_problem()->set_reason(
        Cat("its output ", outcome.nan_output(),
            " holds NaN, which hides differences; if that is meant, set allow_nan"));
  }
  outcome.set_has_soak_left(IsClean(outcome) && ++task.slices < SlicesOf(suite_case, task));
  if (!store.results().AddResult(task, result, now)) return Progression::kResent;

  if (outcome.is_partial()) return Progression::kGoesOn;
  const v1::ProblemKind problem = outcome.problem().kind();
  const bool goes_on =
      outcome.has_soak_left() ||
      (problem == v1::PROBLEM_KIND_FAILED && ++task.failures < kMaxFailures) ||
      (problem == v1::PROBLEM_KIND_INTERRUPTED && ++task.interruptions < kMaxInterruptions);
  goes_on ? store.tasks().SaveCounts(task) : store.tasks().FinishTask(task);
  return goes_on ? Progression::kGoesOn : Progression::kOver;
}

}  // namespace reprofarm
