#include "coordinator/store/format_2.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "coordinator/findings/suspects.h"
#include "coordinator/verdict/symptom.h"
#include "proto/agent.pb.h"
#include "proto/cases/case.h"
#include "proto/diagnosis.pb.h"
#include "proto/environment.h"
#include "proto/farm.pb.h"

namespace reprofarm {
namespace {

// Returns an empty suite if the run has been pruned.
v1::Suite SuiteOfRun(Database& database, int64_t run) {
  v1::Suite suite;
  database.ForEachRow("SELECT request FROM run_documents WHERE run = ?", {run},
                      [&](Row row) { suite = row.Parse<v1::SubmitRunRequest>(0).suite(); });
  return suite;
}

void KeepProofs(Database& database) {
  database.ForEachRow(
      "SELECT run, case_index, case_id, inquiry FROM inquiries JOIN run_cases USING (run, "
      "case_index) ORDER BY id",
      {}, [&](Row row) {
        const auto diagnosis = row.Parse<internal::Diagnosis>(3);
        const auto keep = [&](const std::string& digest, int64_t is_refuted) {
          database.Execute(
              "INSERT INTO proofs VALUES (?1, ?2, ?3, ?4)"
              " ON CONFLICT DO UPDATE SET is_refuted = max(is_refuted, ?3), run = ?4",
              {Blob{row.Bytes(2)}, Blob{digest}, is_refuted, row.Integer(0)});
        };
        for (const std::string& digest : diagnosis.refuted()) keep(digest, 1);
        const std::string& peers = diagnosis.peer().sighting().digest();
        if (diagnosis.refuted_size() != 1 || peers == kNonFiniteAnswer) return;
        const v1::Suite suite = SuiteOfRun(database, row.Integer(0));
        if (IsReproducible(suite.cases(static_cast<int>(row.Integer(1))).spec().arithmetic()))
          keep(peers, 0);
      });
}

// Format 1 had one kind of subject for our arithmetics and the vendors'.
void AddArithmetics(Database& database, v1::Finding& finding) {
  std::set<std::string> arithmetics;
  for (const v1::Suite suite = SuiteOfRun(database, finding.last_run());
       const v1::SuiteCase& it : suite.cases()) {
    if (!KindOf(it.spec()).IsUsersProgram() &&
        std::ranges::count(finding.cases(), CaseName(it.spec())) > 0)
      arithmetics.insert(it.spec().arithmetic());
  }
  finding.mutable_arithmetics()->Assign(arithmetics.begin(), arithmetics.end());
  if (finding.topic() != v1::TOPIC_OUTPUTS || arithmetics.empty() ||
      std::ranges::any_of(arithmetics, IsReproducible)) {
    return;
  }
  for (std::string& subject : *finding.mutable_subjects()) subject.insert(0, kLibraryScope);
}

bool WasProved(Database& database, const v1::Finding& finding, const std::string& device) {
  if (finding.devices().empty() || finding.topic() != v1::TOPIC_OUTPUTS ||
      !finding.command().empty()) {
    return false;
  }
  if (finding.kind() == v1::FINDING_KIND_UNSTABLE)
    return std::ranges::any_of(finding.arithmetics(), IsReproducible);
  return finding.summary().find("failed their own checksum") != std::string::npos ||
         std::ranges::any_of(finding.sides(), [&](const v1::Side& side) {
           return side.known_answer() ||
                  (std::ranges::count(side.devices(), device) > 0 &&
                   database.Integer(
                       "SELECT 1 FROM proofs WHERE case_id = ? AND digest = ? AND is_refuted",
                       {Blob{finding.case_id()}, Blob{side.digest()}}));
         });
}

struct NamedDevice {
  int64_t row = 0;
  v1::Hello hello;
};

// A device is listed under the name that it had in `run`, and under the name that it has now.
std::map<std::string, NamedDevice> DevicesByName(Database& database, int64_t run) {
  std::map<std::string, NamedDevice> devices;
  const auto add = [&](Row row) {
    const auto hello = row.Parse<v1::Hello>(1);
    devices.try_emplace(hello.name(), row.Integer(0), hello);
  };
  database.ForEachRow("SELECT device, hello FROM roster WHERE run = ?", {run}, add);
  database.ForEachRow("SELECT id, hello FROM devices", {}, add);
  return devices;
}

v1::Suspect SuspectOf(Database& database, const v1::Finding& finding, const NamedDevice& device) {
  const std::string& name = device.hello.name();
  v1::Suspect suspect;
  suspect.set_device(name);
  suspect.set_device_id(device.hello.device_id());
  suspect.set_card(CardOf(device.hello));
  suspect.set_is_blamed(!finding.devices().empty());
  suspect.set_is_proved(WasProved(database, finding, name));
  suspect.set_is_own_fault(std::ranges::any_of(
      finding.subjects(), [&](const std::string& it) { return it.ends_with(suspect.card()); }));
  suspect.set_case_(finding.case_());
  suspect.set_case_id(finding.case_id());
  const auto rate = std::ranges::find(finding.recurrences(), name, &v1::Recurrence::device);
  const bool has_rate = rate != finding.recurrences().end();
  suspect.set_wrong(has_rate ? rate->wrong() : 1);
  suspect.set_executions(has_rate ? rate->executions() : 1);
  suspect.set_wrong_in_run(suspect.wrong());
  suspect.set_clean_executions_needed(
      finding.kind() == v1::FINDING_KIND_UNSTABLE
          ? CleanExecutionsNeeded(suspect.wrong(), suspect.executions())
          : 1);
  suspect.set_first_run(finding.first_run());
  suspect.set_last_run(finding.last_run());
  *suspect.mutable_last_seen() = finding.last_seen();
  suspect.set_environment(database
                              .Integer("SELECT environment FROM device_history WHERE device = ?"
                                       " AND run <= ? AND environment ORDER BY run DESC LIMIT 1",
                                       {device.row, finding.last_run()})
                              .value_or(0));
  return suspect;
}

void Complete(Database& database, v1::Finding& finding) {
  const bool is_of_files = finding.subjects(0).starts_with("files of");
  finding.set_topic(is_of_files ? v1::TOPIC_MODEL_FILES : TopicOf(finding.kind()));
  finding.add_kinds(finding.kind());
  finding.set_fails_unless_waived(
      finding.fails() || (finding.has_waiver() && finding.kind() != v1::FINDING_KIND_SLOW_DEVICE));
  AddArithmetics(database, finding);

  std::set<std::string> names(finding.devices().begin(), finding.devices().end());
  for (const v1::Side& side : finding.sides()) {
    if (finding.devices().empty()) names.insert(side.devices().begin(), side.devices().end());
  }
  for (const auto& [name, device] : DevicesByName(database, finding.last_run())) {
    if (names.contains(name)) *finding.add_suspects() = SuspectOf(database, finding, device);
  }
  std::ranges::sort(*finding.mutable_suspects(), {}, &v1::Suspect::device_id);
}

// The finding as its operator saw it: from the last run that showed it before the waiver. It may
// have spread since.
v1::Finding AsItWasWaived(Database& database, const v1::Finding& finding) {
  const google::protobuf::Timestamp& at = finding.waiver().note().at();
  std::optional<v1::Finding> then;
  database.ForEachRow(
      "SELECT report FROM runs JOIN run_documents ON run = id WHERE id BETWEEN ? AND ?"
      " AND finished_at <= ? ORDER BY id DESC",
      {finding.first_run(), finding.last_run(), (at.seconds() * 1000) + (at.nanos() / 1'000'000)},
      [&](Row row) {
        if (then) return;
        const auto report = row.Parse<v1::Report>(0);
        const auto found = std::ranges::find(report.findings(), finding.id(), &v1::Finding::id);
        if (found != report.findings().end()) then = *found;
      });
  if (!then || then->last_run() == finding.last_run()) return finding;
  Complete(database, *then);
  // If that run has been pruned, its arithmetics are not known.
  if (then->arithmetics().empty()) *then->mutable_arithmetics() = finding.arithmetics();
  return *then;
}

}  // namespace

void ConvertToFormat2(Database& database) {
  KeepProofs(database);
  std::vector<v1::Finding> findings;
  database.ForEachRow("SELECT finding FROM findings", {},
                      [&](Row row) { findings.push_back(row.Parse<v1::Finding>(0)); });
  for (v1::Finding& finding : findings) {
    Complete(database, finding);
    std::optional<int64_t> waived_until;
    if (finding.has_waiver()) {
      v1::Waiver& waiver = *finding.mutable_waiver();
      BindWaiver(finding, waiver);
      const v1::Finding then = AsItWasWaived(database, finding);
      *waiver.mutable_kinds() = then.kinds();
      *waiver.mutable_arithmetics() = then.arithmetics();
      waived_until = finding.waiver().until().seconds() * 1000;
    }
    database.Execute("UPDATE findings SET finding = ?, waived_until = ? WHERE id = ?",
                     {Blob{finding.SerializeAsString()}, OrNull(waived_until), finding.id()});
  }
}

}  // namespace reprofarm
