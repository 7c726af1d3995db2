#include "coordinator/scheduling/follow_up_tasks.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "coordinator/diagnosis/steps.h"
#include "proto/cases/case.h"

namespace reprofarm {
namespace {

// These limits on one run bound what a fleet that is wrong everywhere can cost.
constexpr int64_t kMostFollowUps = 64;
constexpr int64_t kMostDiagnoses = 32;

v1::Party PartyOf(const std::vector<StoredDevice>& roster, const v1::SuiteCase& suite_case,
                  const RerunTarget& target) {
  const v1::Hello& hello = std::ranges::find(roster, target.device, &StoredDevice::id)->hello;
  v1::Party party;
  party.set_device(hello.name());
  party.set_device_id(hello.device_id());
  if (hello.has_card()) *party.mutable_card() = hello.card();
  *party.mutable_environment() = hello.environment();
  party.set_variation(VariationName(suite_case.variations(target.variation)));
  return party;
}

internal::DiagnosisSide SideOf(const RerunTarget& target) {
  internal::DiagnosisSide side;
  side.set_device(target.device);
  side.set_variation(target.variation);
  return side;
}

// A refutation holds against every device that gave the digest, so the recent runs that have it are
// judged again.
void KeepProofs(Store& store, const v1::Case& spec, const StoredDiagnosis& stored) {
  constexpr int64_t kMostRunsRevisited = 30;
  const Digest id = CaseId(spec);
  if (!stored.diagnosis.upheld().empty())
    store.findings().AddProof(id, stored.diagnosis.upheld(), /*is_refuted=*/false, stored.run);
  for (const Answer& answer : stored.diagnosis.refuted()) {
    if (!store.findings().AddProof(id, answer, /*is_refuted=*/true, stored.run)) continue;
    const auto has_it = [&](const v1::CellSummary& cell) {
      return std::ranges::count(cell.digests(), answer, &v1::DigestShare::digest) > 0;
    };
    for (const v1::CaseRun& earlier : store.history().CaseRuns(id, {.limit = kMostRunsRevisited})) {
      if (std::ranges::any_of(earlier.cells(), has_it))
        store.runs().MarkLateResults(earlier.run(), true);
    }
  }
}

void SaveAndSend(Store& store, const v1::Case& spec, const StoredDiagnosis& stored,
                 const std::vector<ProbeRequest>& requests) {
  store.findings().SaveDiagnosis(stored);
  KeepProofs(store, spec, stored);
  for (const ProbeRequest& request : requests) {
    const internal::DiagnosisSide& side =
        request.is_for_suspect ? stored.diagnosis.suspect() : stored.diagnosis.peer();
    store.tasks().AddProbe(
        {.run = stored.run,
         .device = side.device(),
         .case_index = stored.case_index,
         .variation_index = side.variation()},
        {.diagnosis = stored.id, .is_for_suspect = request.is_for_suspect, .probe = request.probe});
  }
  const v1::Explanation& explanation = stored.diagnosis.explanation();
  if (explanation.state() == v1::EXPLANATION_STATE_PENDING) return;
  LogInfo("run ", stored.run, ", ", explanation.case_(), ": ", explanation.summary());
}

bool OpenDiagnosis(Store& store, const StoredRun& run, const FollowUp& follow_up) {
  if (!follow_up.suspect || store.findings().CountDiagnoses(run.id) >= kMostDiagnoses) return false;
  const RerunTarget peer = follow_up.peer.value_or(*follow_up.suspect);
  StoredDiagnosis stored{.run = run.id, .case_index = follow_up.case_index};
  *stored.diagnosis.mutable_suspect() = SideOf(*follow_up.suspect);
  *stored.diagnosis.mutable_peer() = SideOf(peer);
  stored.id = store.findings().AddDiagnosis(stored).value_or(0);
  if (stored.id == 0) return false;

  const v1::SuiteCase& suite_case = run.request.suite().cases(follow_up.case_index);
  const std::vector<StoredDevice> roster = store.evidence().Roster(run.id);
  v1::Explanation& explanation = *stored.diagnosis.mutable_explanation();
  explanation.set_case_(CaseName(suite_case.spec()));
  *explanation.mutable_suspect() = PartyOf(roster, suite_case, *follow_up.suspect);
  *explanation.mutable_peer() = PartyOf(roster, suite_case, peer);
  const std::optional<v1::Kept> kept =
      store.results().FindKept(run.id, follow_up.suspect->device, follow_up.case_index);
  SaveAndSend(store, suite_case.spec(), stored,
              BeginDiagnosis(suite_case.spec(), stored.diagnosis, kept, follow_up.peer.has_value(),
                             /*prefers_peer=*/follow_up.is_steady));
  return true;
}

}  // namespace

bool ScheduleFollowUps(Store& store, const StoredRun& run,
                       const std::vector<FollowUp>& follow_ups) {
  bool is_new = false;
  for (const FollowUp& follow_up : follow_ups | std::views::take(kMostFollowUps)) {
    for (const RerunTarget& target : follow_up.reruns) {
      is_new |= store.tasks().AddConfirmation({.run = run.id,
                                               .device = target.device,
                                               .case_index = follow_up.case_index,
                                               .variation_index = target.variation});
    }
    is_new |= OpenDiagnosis(store, run, follow_up);
  }
  return is_new;
}

void ContinueWithProbe(Store& store, const StoredRun& run, const StoredTask& task,
                       const v1::Outcome& outcome) {
  const std::optional<StoredProbe> probe = store.tasks().FindProbe(task.id);
  if (!probe) return;
  store.tasks().ForgetProbe(task.id);
  StoredDiagnosis stored = store.findings().LoadDiagnosis(probe->diagnosis);
  v1::Explanation& explanation = *stored.diagnosis.mutable_explanation();
  (probe->is_for_suspect ? explanation.mutable_suspect() : explanation.mutable_peer())
      ->set_library(outcome.library());
  const v1::Case& spec = run.request.suite().cases(task.case_index).spec();
  SaveAndSend(
      store, spec, stored,
      ContinueDiagnosis(spec, stored.diagnosis, {probe->is_for_suspect, probe->probe}, outcome));
}

}  // namespace reprofarm
