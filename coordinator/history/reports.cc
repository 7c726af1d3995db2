#include "coordinator/history/reports.h"

#include <algorithm>

#include "coordinator/diagnosis/magnitudes.h"
#include "coordinator/history/past_timings.h"
#include "coordinator/history/recent.h"
#include "coordinator/verdict/drift.h"
#include "proto/conditions.h"
#include "proto/outputs.h"

namespace reprofarm {
namespace {

void AddConditions(const RosterDevice& witness, v1::Device& device) {
  for (const CaseWork& work : witness.cases) {
    for (const Attempt& attempt : work.attempts) {
      if (attempt.outcome.has_conditions())
        MergeConditions(*device.mutable_conditions(), attempt.outcome.conditions());
    }
  }
}

// Whether the device finished a task under a drill, and the drill never hit. A task that did not
// finish may have lost its count of hits, so its zero proves nothing.
bool HasIdleDrill(const RosterDevice& witness) {
  bool has_drill = false;
  for (const CaseWork& work : witness.cases) {
    for (const Attempt& attempt : work.attempts) {
      if (attempt.outcome.drill_hits() > 0) return false;
      if (attempt.outcome.has_problem()) continue;
      has_drill = has_drill || (attempt.outcome.has_drill_hits() && work.carried_from == 0);
    }
  }
  return has_drill;
}

}  // namespace

void CompareOutputs(Store& store, v1::Finding& finding) {
  constexpr int kMostNames = 16;
  if (finding.sides_size() < 2) return;
  const std::optional<v1::Transcript> first =
      store.evidence().FindTranscript(finding.sides(0).digest());
  const std::optional<v1::Transcript> second =
      store.evidence().FindTranscript(finding.sides(1).digest());
  if (!first || !second || first->outputs().empty()) return;
  v1::OutputChanges& changes = *finding.mutable_outputs();
  changes.set_total(first->outputs_size());
  for (const OutputPair& pair : FindDifferingOutputs(*first, *second)) {
    changes.set_differing(changes.differing() + 1);
    if (pair.first == nullptr) changes.set_total(changes.total() + 1);
    if (changes.first_size() < kMostNames) changes.add_first(pair.Either().name());
  }
  MeasureOutputs(*first, *second, changes);
}

v1::Device DescribeDevice(const StoredDevice& stored, Time now) {
  const v1::Hello& hello = stored.hello;
  v1::Device device;
  device.set_name(hello.name());
  device.set_id(hello.device_id());
  device.set_connected(stored.connected);
  device.set_architecture(hello.environment().architecture());
  device.set_model(hello.environment().model());
  *device.mutable_environment() = hello.environment().settings();
  *device.mutable_labels() = hello.labels();
  device.set_once(hello.once());
  device.set_drill(hello.drill());
  *device.mutable_last_seen() = ToTimestamp(stored.connected ? now : stored.last_seen);
  device.set_state(stored.state);
  device.set_is_expired(stored.is_expired);
  if (stored.last_tested) *device.mutable_last_tested() = ToTimestamp(*stored.last_tested);
  if (stored.connected) device.set_paused(stored.paused);
  if (hello.has_card()) *device.mutable_card() = hello.card();
  return device;
}

v1::DeviceList ListDevices(Store& store, const v1::ListDevicesRequest& request, Time now) {
  v1::DeviceList list;
  for (const StoredDevice& device : store.devices().Devices()) {
    if (device.state == v1::DEVICE_STATE_RETIRED && !request.with_retired()) continue;
    const bool is_fresh = device.last_tested && request.untested_for_ms() > 0 &&
                          now - *device.last_tested < Duration(request.untested_for_ms());
    if (!is_fresh) *list.add_devices() = DescribeDevice(device, now);
  }
  return list;
}

Evidence GatherEvidence(Store& store, int64_t run, Time now) {
  Evidence evidence = store.evidence().LoadEvidence(run, now);
  CarryRecentResults(store, evidence);
  RecallTimings(store, evidence);
  evidence.find_transcript = [&store](const Digest& digest) {
    return store.evidence().FindTranscript(digest);
  };
  return evidence;
}

Judgement BuildReport(Store& store, const Evidence& evidence) {
  Judgement judgement = Judge(evidence);
  v1::Report& report = judgement.report;
  for (v1::Drift& drift : MeasureDrift(evidence, evidence.find_transcript)) {
    *report.add_drift() = std::move(drift);
  }
  for (v1::Finding& finding : *report.mutable_findings()) CompareOutputs(store, finding);
  const std::vector<StoredDevice> roster = store.evidence().Roster(evidence.run);
  for (size_t i = 0; i < roster.size(); ++i) {
    AddConditions(evidence.witnesses[i],
                  *report.add_devices() = DescribeDevice(roster[i], ToTime(evidence.now)));
    if (HasIdleDrill(evidence.witnesses[i])) report.add_idle_drills(roster[i].hello.name());
  }
  return judgement;
}

v1::Totals TotalsOf(const v1::Report& report) {
  v1::Totals totals;
  totals.set_cases(report.cases_size());
  totals.set_cases_passed(
      std::ranges::count(report.cases(), v1::VERDICT_PASS, &v1::CaseReport::verdict));
  totals.set_devices(report.coverage().roster_size());
  totals.set_expected(report.coverage().expected());
  totals.set_ran(report.coverage().ran());
  totals.set_carried_over(report.coverage().carried_over());
  totals.set_findings(report.findings_size());
  return totals;
}

}  // namespace reprofarm
