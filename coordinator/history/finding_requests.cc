#include "coordinator/history/finding_requests.h"

#include <algorithm>

#include "coordinator/findings/suspects.h"
#include "coordinator/history/finding_history.h"
#include "coordinator/history/notes.h"
#include "coordinator/history/reports.h"
#include "coordinator/history/retirement.h"
#include "proto/environment.h"

namespace reprofarm {
namespace {

Error NoSuchFinding(const std::string& id) {
  return Error(ErrorKind::kNotFound, "there is no finding \"", id,
               "\"; `reprofarm findings --all` lists them");
}

StoredFinding FindAnywhere(Store& store, const std::string& id, Time now) {
  if (std::optional<StoredFinding> stored = store.findings().FindFinding(id)) return *stored;
  for (const int64_t run : store.runs().OpenRunIds()) {
    if (!id.starts_with(Cat(run, '-'))) continue;
    const Judgement judgement = BuildReport(store, GatherEvidence(store, run, now));
    for (const v1::Finding& finding : judgement.report.findings()) {
      if (finding.id() == id) return WithDiagnosis(finding, judgement);
    }
  }
  throw NoSuchFinding(id);
}

StoredFinding FindOpen(Store& store, const std::string& id) {
  std::optional<StoredFinding> stored = store.findings().FindFinding(id);
  if (!stored) throw NoSuchFinding(id);
  if (stored->finding.has_closed()) throw BadInput("finding ", id, " is closed already");
  return *stored;
}

Error NotSoaked(const std::string& name, const v1::Finding& finding, const v1::Suspect& suspect) {
  return BadInput("finding ", finding.id(), " proved ", suspect.device(), " wrong in ",
                  suspect.wrong(), " of ", Count(suspect.executions(), "execution"), " of \"",
                  suspect.case_(), "\". To rule that out takes ",
                  Count(suspect.clean_executions_needed(), "clean execution"),
                  " of that case, and it has had ", suspect.clean_executions(),
                  ". Run the case with enough `repeats` or `soak` and `--only ", suspect.device(),
                  "`, or return ", name, " with --force");
}

}  // namespace

v1::FindingList ListFindings(Store& store, const v1::ListFindingsRequest& request) {
  std::vector<v1::Finding> findings = store.findings().NewestFindings(request.with_closed());
  std::ranges::reverse(findings);
  std::multimap<int64_t, v1::Finding*, std::greater<>> latest_first;
  for (v1::Finding& finding : findings) latest_first.emplace(finding.last_run(), &finding);
  v1::FindingList list;
  for (const auto& [run, finding] : latest_first) {
    if (finding->has_explanation()) finding->mutable_explanation()->clear_elements();
    *list.add_findings() = std::move(*finding);
  }
  return list;
}

v1::Finding GetFinding(Store& store, const std::string& id, Time now) {
  return FindAnywhere(store, id, now).finding;
}

v1::Bundle GetBundle(Store& store, const std::string& id, Time now) {
  const StoredFinding stored = FindAnywhere(store, id, now);
  if (!stored.diagnosis || !stored.finding.explanation().has_bundle()) {
    throw Error(ErrorKind::kNotFound, "finding ", id,
                " has no bundle, as no operation's inputs were recorded");
  }
  const StoredDiagnosis diagnosis = store.findings().LoadDiagnosis(*stored.diagnosis);
  v1::Bundle bundle;
  bundle.set_finding(id);
  *bundle.mutable_spec() =
      store.runs().LoadRun(diagnosis.run).request.suite().cases(diagnosis.case_index).spec();
  *bundle.mutable_explanation() = diagnosis.diagnosis.explanation();
  *bundle.mutable_record() = diagnosis.diagnosis.suspect().record();
  return bundle;
}

v1::Finding WaiveFinding(Store& store, const v1::FindingRequest& request, Time now) {
  constexpr int64_t kYear9999 = 253'402'300'799;
  StoredFinding stored = FindOpen(store, request.finding());
  v1::Finding& finding = stored.finding;
  const v1::Note note = CheckedNote(request.note(), now);
  const int64_t until = request.until().seconds();
  if (until > kYear9999) throw BadInput("a waiver must end before the year 10000");
  if (until > note.at().seconds()) {
    v1::Waiver& waiver = *finding.mutable_waiver();
    waiver.mutable_until()->set_seconds(until);
    *waiver.mutable_note() = note;
    BindWaiver(finding, waiver);
  } else if (finding.has_waiver()) {
    finding.clear_waiver();
  } else {
    throw BadInput("that time has passed, and finding ", finding.id(), " has no waiver to end");
  }
  finding.set_fails(!finding.has_waiver() && finding.fails_unless_waived());
  store.findings().SaveFinding(stored);
  return finding;
}

v1::Finding CloseFinding(Store& store, const v1::FindingRequest& request, Time now) {
  // One that retiring has closed could open again, so an operator may close it for good.
  const std::optional<StoredFinding> found = store.findings().FindFinding(request.finding());
  StoredFinding stored =
      found && WasClosedByRetiring(found->finding) ? *found : FindOpen(store, request.finding());
  *stored.finding.mutable_closed() = CheckedNote(request.note(), now);
  store.findings().SaveFinding(stored);
  return stored.finding;
}

void EndExpiredWaivers(Store& store, Time now) {
  for (const std::string& id : store.findings().FindingsWaivedUntil(now)) {
    StoredFinding stored = FindOpen(store, id);
    stored.finding.clear_waiver();
    stored.finding.set_fails(stored.finding.fails_unless_waived());
    store.findings().SaveFinding(stored);
  }
}

void ClearForReturn(Store& store, const StoredDevice& device, const v1::DeviceChange& change) {
  const std::string card = CardOf(device.hello);
  for (const v1::Finding& open : store.findings().Findings()) {
    StoredFinding stored = FindOpen(store, open.id());
    bool has_changed = false;
    for (v1::Suspect& it : *stored.finding.mutable_suspects()) {
      if (it.card() != card || !it.is_proved() || it.has_cleared()) continue;
      if (HasPassedItsSoak(it)) {
        *it.mutable_cleared() = change.note();
        has_changed = true;
      } else if (!change.force()) {
        throw NotSoaked(change.device(), open, it);
      }
    }
    if (!has_changed) continue;
    RefreshFinding(stored.finding, change.note());
    store.findings().SaveFinding(stored);
  }
}

}  // namespace reprofarm
