#include "coordinator/store/findings.h"

#include "coordinator/store/runs.h"

namespace reprofarm {

int64_t FindingStore::CountDiagnoses(int64_t run) {
  return database_.Integer("SELECT count(*) FROM inquiries WHERE run = ?", {run}).value_or(0);
}

std::optional<int64_t> FindingStore::AddDiagnosis(const StoredDiagnosis& diagnosis) {
  return database_.Integer(
      "INSERT OR IGNORE INTO inquiries (run, case_index, suspect, peer, outline, inquiry)"
      " VALUES (?, ?, ?, ?, x'', x'') RETURNING id",
      {diagnosis.run, diagnosis.case_index, diagnosis.diagnosis.suspect().device(),
       diagnosis.diagnosis.peer().device()});
}

StoredDiagnosis FindingStore::LoadDiagnosis(int64_t id) {
  StoredDiagnosis stored;
  database_.ForEachRow("SELECT run, case_index, inquiry FROM inquiries WHERE id = ?", {id},
                       [&](Row row) {
                         stored = {.id = id,
                                   .run = row.Integer(0),
                                   .case_index = static_cast<int>(row.Integer(1)),
                                   .diagnosis = row.Parse<internal::Diagnosis>(2)};
                       });
  return stored;
}

void FindingStore::SaveDiagnosis(const StoredDiagnosis& diagnosis) {
  internal::Diagnosis outline;
  *outline.mutable_explanation() = diagnosis.diagnosis.explanation();
  database_.Execute("UPDATE inquiries SET outline = ?, inquiry = ? WHERE id = ?",
                    {Blob{outline.SerializeAsString()},
                     Blob{diagnosis.diagnosis.SerializeAsString()}, diagnosis.id});
}

bool FindingStore::AddProof(const Digest& case_id, const Answer& answer, bool is_refuted,
                            int64_t run) {
  return database_.Execute(
             "INSERT INTO proofs (case_id, digest, is_refuted, run) VALUES (?1, ?2, ?3, ?4)"
             " ON CONFLICT DO UPDATE SET is_refuted = ?3, run = ?4 WHERE NOT is_refuted",
             {Blob{case_id}, Blob{answer}, is_refuted ? 1 : 0, run}) > 0;
}

bool FindingStore::IsRefuted(const Digest& case_id, const Answer& answer) {
  return database_
      .Integer("SELECT 1 FROM proofs WHERE case_id = ? AND digest = ? AND is_refuted",
               {Blob{case_id}, Blob{answer}})
      .has_value();
}

int64_t FindingStore::CountRefuted() {
  return database_.Integer("SELECT count(*) FROM proofs WHERE is_refuted").value_or(0);
}

std::vector<v1::Finding> FindingStore::Announced(int64_t run) {
  if (const std::optional<v1::Report> report = RunStore(database_).SavedReport(run))
    return {report->findings().begin(), report->findings().end()};
  internal::Announced announced;
  database_.ForEachRow("SELECT announced FROM run_notes WHERE run = ?", {run},
                       [&](Row row) { row.ParseInto(0, announced); });
  return {announced.findings().begin(), announced.findings().end()};
}

void FindingStore::SaveAnnounced(int64_t run, const std::vector<v1::Finding>& findings) {
  internal::Announced announced;
  announced.mutable_findings()->Add(findings.begin(), findings.end());
  database_.Execute("UPDATE run_notes SET announced = ? WHERE run = ?",
                    {Blob{announced.SerializeAsString()}, run});
}

std::vector<std::string> FindingStore::FindingsWaivedUntil(Time time) {
  std::vector<std::string> ids;
  database_.ForEachRow("SELECT id FROM findings WHERE waived_until <= ? AND is_open", {time},
                       [&](Row row) { ids.push_back(row.Bytes(0)); });
  return ids;
}

std::vector<v1::Finding> FindingStore::Findings(int64_t run) {
  std::vector<v1::Finding> findings;
  database_.ForEachRow(
      "SELECT finding FROM findings WHERE number IN (SELECT number FROM findings WHERE is_open = 1"
      " UNION SELECT number FROM findings WHERE first_run = ?) ORDER BY number",
      {run}, [&](Row row) { findings.push_back(row.Parse<v1::Finding>(0)); });
  return findings;
}

std::vector<v1::Finding> FindingStore::NewestFindings(bool with_closed) {
  std::vector<v1::Finding> findings;
  database_.ForEachRow("SELECT finding FROM findings WHERE ? OR is_open ORDER BY number DESC",
                       {with_closed ? 1 : 0},
                       [&](Row row) { findings.push_back(row.Parse<v1::Finding>(0)); });
  return findings;
}

std::optional<StoredFinding> FindingStore::FindFinding(const std::string& id) {
  std::optional<StoredFinding> stored;
  database_.ForEachRow("SELECT finding, inquiry FROM findings WHERE id = ?", {id}, [&](Row row) {
    stored = {row.Parse<v1::Finding>(0),
              row.IsNull(1) ? std::nullopt : std::optional(row.Integer(1))};
  });
  return stored;
}

void FindingStore::SaveFinding(const StoredFinding& stored) {
  const v1::Finding& finding = stored.finding;
  std::optional<int64_t> waived_until;
  if (finding.has_waiver()) waived_until = finding.waiver().until().seconds() * 1000;
  database_.Execute(
      "INSERT INTO findings (id, first_run, last_run, is_open, inquiry, finding, waived_until)"
      " VALUES (?1, ?2, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id)"
      " DO UPDATE SET last_run = ?2, is_open = ?3, inquiry = ?4, finding = ?5, waived_until = ?6",
      {finding.id(), finding.last_run(), finding.has_closed() ? 0 : 1, OrNull(stored.diagnosis),
       Blob{finding.SerializeAsString()}, OrNull(waived_until)});
}

}  // namespace reprofarm
