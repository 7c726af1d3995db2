#include "coordinator/store/evidence.h"

#include <map>

#include "base/error.h"
#include "coordinator/store/devices.h"
#include "coordinator/store/findings.h"
#include "coordinator/store/results.h"
#include "coordinator/store/runs.h"
#include "proto/environment.h"

namespace reprofarm {

std::vector<StoredDevice> EvidenceStore::Roster(int64_t run) {
  std::vector<StoredDevice> roster;
  database_.ForEachRow(
      "SELECT id, roster.hello, connected, last_seen, roster.state, paused, last_tested, "
      "may_return, expired,"
      " (SELECT environments.environment FROM tasks JOIN results ON task = tasks.id"
      "  JOIN environments ON environments.id = results.environment"
      "  WHERE tasks.run = roster.run AND tasks.device = roster.device"
      "  ORDER BY case_index DESC, variation_index DESC, attempt DESC LIMIT 1)"
      " FROM roster JOIN devices ON id = device WHERE run = ? ORDER BY name",
      {run}, [&](Row row) {
        StoredDevice& device = roster.emplace_back(DeviceStore::ReadDevice(row));
        if (!row.IsNull(9)) *device.hello.mutable_environment() = row.Parse<v1::Environment>(9);
      });
  return roster;
}

Evidence EvidenceStore::LoadEvidence(int64_t run, Time now) {
  const v1::Run described = RunStore(database_).DescribeRun(run);
  if (described.is_pruned()) {
    throw Error(ErrorKind::kNotFound, "the results of run ", run,
                " have been pruned for their age; its report remains");
  }
  const v1::SubmitRunRequest request = RunStore(database_).LoadRun(run).request;
  Evidence evidence{.run = run,
                    .suite = request.suite(),
                    .untested = {request.untested().begin(), request.untested().end()},
                    .state = described.state(),
                    .known_findings = FindingStore(database_).Findings(run),
                    .now = ToTimestamp(now),
                    .submitted = described.submitted(),
                    .announced = FindingStore(database_).Announced(run),
                    .has_report = RunStore(database_).HasReport(run),
                    .names_its_devices = !request.only().empty(),
                    .shares_processor = request.shares_processor()};
  database_.ForEachRow("SELECT left_out FROM run_notes WHERE run = ?", {run}, [&](Row row) {
    const auto left_out = row.Parse<internal::LeftOut>(0);
    evidence.left_out.assign(left_out.devices().begin(), left_out.devices().end());
  });
  database_.ForEachRow(
      "SELECT case_index, digest, is_refuted FROM run_cases JOIN proofs USING (case_id)"
      " WHERE run_cases.run = ? ORDER BY proofs.run",
      {run}, [&](Row row) {
        Proofs& proofs = evidence.proofs[static_cast<int>(row.Integer(0))];
        if (row.Integer(2) != 0) {
          proofs.refuted.insert(row.Bytes(1));
        } else {
          proofs.upheld = row.Bytes(1);
        }
      });
  for (const v1::Finding& finding : evidence.known_findings) {
    for (const v1::Suspect& it : finding.suspects())
      evidence.environments.try_emplace(it.environment());
  }
  database_.ForEachRow("SELECT known_answer FROM run_cases WHERE run = ? ORDER BY case_index",
                       {run}, [&](Row row) { evidence.known_answers.push_back(row.Bytes(0)); });

  database_.ForEachRow(
      "SELECT case_index, group_name, digest FROM run_cases JOIN baselines USING (case_id)"
      " JOIN approvals ON approvals.id = baselines.approval"
      " WHERE run_cases.run = ?1 AND after_run < ?1 AND coalesce(undone_after_run >= ?1, TRUE) "
      "ORDER BY "
      "approvals.id",
      {run}, [&](Row row) { evidence.baselines[{row.Integer(0), row.Bytes(1)}] = row.Bytes(2); });
  database_.ForEachRow(
      "SELECT id, case_index, outline FROM inquiries WHERE run = ? ORDER BY id", {run},
      [&](Row row) {
        const auto outline = row.Parse<internal::Diagnosis>(2);
        evidence.diagnoses.push_back(
            {row.Integer(0), static_cast<int>(row.Integer(1)), outline.explanation()});
      });

  for (const StoredDevice& device : Roster(run)) {
    evidence.witnesses.push_back({.name = device.hello.name(),
                                  .architecture = device.hello.environment().architecture(),
                                  .connected = device.connected && device.CanWork(),
                                  .cases = std::vector<CaseWork>(request.suite().cases_size()),
                                  .device = device.id,
                                  .card = CardOf(device.hello),
                                  .state = device.state,
                                  .paused = device.paused,
                                  .id = device.hello.device_id(),
                                  .settings = device.hello.environment().settings()});
  }
  std::map<int64_t, RosterDevice*> by_device;
  for (RosterDevice& witness : evidence.witnesses) by_device[witness.device] = &witness;
  LoadAttempts(by_device, evidence);
  return evidence;
}

void EvidenceStore::LoadAttempts(const std::map<int64_t, RosterDevice*>& by_device,
                                 Evidence& evidence) {
  const auto work_of = [&](Row row) -> CaseWork& {
    return by_device.at(row.Integer(0))->cases.at(row.Integer(1));
  };
  database_.ForEachRow(
      "SELECT device, case_index, variation_index, state = 3 AND round = 0, environment, outcome, "
      "round, state != 1 AND round = 0 AND leases > 0"
      " FROM tasks LEFT JOIN results ON task = id WHERE run = ? AND round <= 1",
      {evidence.run}, [&](Row row) {
        CaseWork& work = work_of(row);
        work.assigned = true;
        work.withdrawn = work.withdrawn || row.Integer(3) != 0;
        if (row.Integer(7) != 0) by_device.at(row.Integer(0))->has_task_in_hand = true;
        if (row.IsNull(5)) return;
        work.attempts.push_back({.variation = static_cast<int>(row.Integer(2)),
                                 .environment = row.Integer(4),
                                 .outcome = row.Parse<v1::Outcome>(5),
                                 .is_rerun = row.Integer(6) != 0});
        evidence.environments.try_emplace(row.Integer(4));
      });
  database_.ForEachRow("SELECT device, case_index FROM kept_outputs WHERE run = ?", {evidence.run},
                       [&](Row row) { work_of(row).has_kept = true; });
  for (auto& [id, environment] : evidence.environments)
    environment = ResultStore(database_).LoadEnvironment(id);
}

std::optional<v1::Transcript> EvidenceStore::FindTranscript(const Digest& digest) {
  std::optional<v1::Transcript> transcript;
  database_.ForEachRow("SELECT transcript FROM transcripts WHERE digest = ?", {Blob{digest}},
                       [&](Row row) { transcript = row.Parse<v1::Transcript>(0); });
  return transcript;
}

}  // namespace reprofarm
