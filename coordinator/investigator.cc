#include "coordinator/investigator.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "coordinator/diagnosis/inquiry.h"
#include "proto/case.h"

namespace reprofarm {
namespace {

// In one run. They bound what a fleet that is wrong everywhere can cost.
constexpr int64_t kMostLeads = 64;
constexpr int64_t kMostInquiries = 32;

v1::Party PartyOf(const std::vector<StoredDevice>& roster, const v1::SuiteCase& suite_case,
                  const Seat& seat) {
  const v1::Hello& hello = std::ranges::find(roster, seat.device, &StoredDevice::id)->hello;
  v1::Party party;
  party.set_device(hello.name());
  party.set_device_id(hello.device_id());
  if (hello.has_card()) *party.mutable_card() = hello.card();
  *party.mutable_environment() = hello.environment();
  party.set_variation(VariationName(suite_case.variations(seat.variation)));
  return party;
}

internal::InquirySide SideOf(const Seat& seat) {
  internal::InquirySide side;
  side.set_device(seat.device);
  side.set_variation(seat.variation);
  return side;
}

// A refutation holds against every device that gave the digest, so the recent runs that have it are
// judged again.
void KeepProofs(Store& store, const v1::Case& spec, const StoredInquiry& stored) {
  constexpr int64_t kMostRunsRevisited = 30;
  const Digest id = CaseId(spec);
  if (!stored.inquiry.upheld().empty())
    store.AddProof(id, stored.inquiry.upheld(), /*is_refuted=*/false, stored.run);
  for (const Answer& answer : stored.inquiry.refuted()) {
    if (!store.AddProof(id, answer, /*is_refuted=*/true, stored.run)) continue;
    const auto has_it = [&](const v1::CellSummary& cell) {
      return std::ranges::count(cell.digests(), answer, &v1::DigestShare::digest) > 0;
    };
    for (const v1::CaseRun& earlier : store.CaseRuns(id, {.limit = kMostRunsRevisited})) {
      if (std::ranges::any_of(earlier.cells(), has_it)) store.MarkLateResults(earlier.run(), true);
    }
  }
}

void SaveAndSend(Store& store, const v1::Case& spec, const StoredInquiry& stored,
                 const std::vector<Order>& orders) {
  store.SaveInquiry(stored);
  KeepProofs(store, spec, stored);
  for (const Order& order : orders) {
    const internal::InquirySide& side =
        order.is_for_suspect ? stored.inquiry.suspect() : stored.inquiry.peer();
    store.AddProbe(
        {.run = stored.run,
         .device = side.device(),
         .case_index = stored.case_index,
         .variation_index = side.variation()},
        {.inquiry = stored.id, .is_for_suspect = order.is_for_suspect, .probe = order.probe});
  }
  const v1::Explanation& explanation = stored.inquiry.explanation();
  if (explanation.state() == v1::EXPLANATION_STATE_PENDING) return;
  LogInfo("run ", stored.run, ", ", explanation.case_(), ": ", explanation.summary());
}

bool OpenInquiry(Store& store, const StoredRun& run, const Lead& lead) {
  if (!lead.suspect || store.CountInquiries(run.id) >= kMostInquiries) return false;
  const Seat peer = lead.peer.value_or(*lead.suspect);
  StoredInquiry stored{.run = run.id, .case_index = lead.case_index};
  *stored.inquiry.mutable_suspect() = SideOf(*lead.suspect);
  *stored.inquiry.mutable_peer() = SideOf(peer);
  stored.id = store.AddInquiry(stored).value_or(0);
  if (stored.id == 0) return false;

  const v1::SuiteCase& suite_case = run.request.suite().cases(lead.case_index);
  const std::vector<StoredDevice> roster = store.Roster(run.id);
  v1::Explanation& explanation = *stored.inquiry.mutable_explanation();
  explanation.set_case_(CaseName(suite_case.spec()));
  *explanation.mutable_suspect() = PartyOf(roster, suite_case, *lead.suspect);
  *explanation.mutable_peer() = PartyOf(roster, suite_case, peer);
  const std::optional<v1::Kept> kept =
      store.FindKept(run.id, lead.suspect->device, lead.case_index);
  SaveAndSend(store, suite_case.spec(), stored,
              BeginInquiry(suite_case.spec(), stored.inquiry, kept, lead.peer.has_value()));
  return true;
}

}  // namespace

bool PursueLeads(Store& store, const StoredRun& run, const std::vector<Lead>& leads) {
  bool is_new = false;
  for (const Lead& lead : leads | std::views::take(kMostLeads)) {
    for (const Seat& seat : lead.reruns) {
      is_new |= store.AddConfirmation({.run = run.id,
                                       .device = seat.device,
                                       .case_index = lead.case_index,
                                       .variation_index = seat.variation});
    }
    is_new |= OpenInquiry(store, run, lead);
  }
  return is_new;
}

void ContinueWithProbe(Store& store, const StoredRun& run, const StoredTask& task,
                       const v1::Outcome& outcome) {
  const std::optional<StoredProbe> probe = store.FindProbe(task.id);
  if (!probe) return;
  store.ForgetProbe(task.id);
  StoredInquiry stored = store.LoadInquiry(probe->inquiry);
  v1::Explanation& explanation = *stored.inquiry.mutable_explanation();
  (probe->is_for_suspect ? explanation.mutable_suspect() : explanation.mutable_peer())
      ->set_library(outcome.library());
  const v1::Case& spec = run.request.suite().cases(task.case_index).spec();
  SaveAndSend(
      store, spec, stored,
      ContinueInquiry(spec, stored.inquiry, {probe->is_for_suspect, probe->probe}, outcome));
}

}  // namespace reprofarm
