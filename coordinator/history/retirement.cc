#include "coordinator/history/retirement.h"

#include <algorithm>
#include <set>

#include "coordinator/history/finding_history.h"
#include "coordinator/history/notes.h"
#include "proto/environment.h"

namespace reprofarm {
namespace {

// This is stored, and tells these clearances from all others.
constexpr const char* kRetiredReason = "the device was retired";

bool IsNoteOfRetiring(const v1::Note& note) {
  return note.by() == kCoordinatorsName && note.reason() == kRetiredReason;
}

bool HasDeviceLeft(Store& store, const std::string& card) {
  return std::ranges::any_of(store.devices().Devices(), [&](const StoredDevice& device) {
    return device.state != v1::DEVICE_STATE_RETIRED && CardOf(device.hello) == card;
  });
}

// A finding that closed by itself has the note that cleared its last suspect.
bool WasClosedByOperator(const v1::Finding& finding) {
  return finding.has_closed() &&
         std::ranges::none_of(finding.suspects(), [&](const v1::Suspect& it) {
           return it.cleared().SerializeAsString() == finding.closed().SerializeAsString();
         });
}

}  // namespace

void ClearRetiredSuspects(Store& store, Time now) {
  std::set<std::string> retired;
  for (const v1::Hello& hello : store.devices().RetiredHellos()) retired.insert(hello.device_id());
  if (retired.empty()) return;
  const v1::Note note = CoordinatorsNote(kRetiredReason, now);
  const auto is_gone = [&](const v1::Suspect& it) {
    if (it.has_cleared() || !retired.contains(it.device_id())) return false;
    return !it.is_proved() || !HasDeviceLeft(store, it.card());
  };
  for (const v1::Finding& open : store.findings().Findings()) {
    if (std::ranges::none_of(open.suspects(), is_gone)) continue;
    StoredFinding stored = store.findings().FindFinding(open.id()).value_or(StoredFinding{open});
    for (v1::Suspect& it : *stored.finding.mutable_suspects()) {
      if (is_gone(it)) *it.mutable_cleared() = note;
    }
    RefreshFinding(stored.finding, note);
    store.findings().SaveFinding(stored);
  }
}

bool WasClosedByRetiring(const v1::Finding& finding) { return IsNoteOfRetiring(finding.closed()); }

void RecallRetiredSuspects(Store& store, const std::string& card) {
  if (std::ranges::count(store.devices().RetiredHellos(), card, CardOf) == 0) return;
  const auto is_back = [&](const v1::Suspect& it) {
    return it.card() == card && IsNoteOfRetiring(it.cleared());
  };
  for (const v1::Finding& finding : store.findings().NewestFindings(/*with_closed=*/true)) {
    if (std::ranges::none_of(finding.suspects(), is_back) || WasClosedByOperator(finding)) continue;
    StoredFinding stored =
        store.findings().FindFinding(finding.id()).value_or(StoredFinding{finding});
    stored.finding.clear_closed();
    for (v1::Suspect& it : *stored.finding.mutable_suspects()) {
      if (is_back(it)) it.clear_cleared();
    }
    RefreshFinding(stored.finding, finding.closed());
    store.findings().SaveFinding(stored);
  }
}

}  // namespace reprofarm
