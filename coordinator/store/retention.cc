#include "coordinator/store/retention.h"

#include "coordinator/store/uploads.h"

namespace reprofarm {

void RetentionStore::AddUse(const Digest& hash, int64_t run) {
  database_.Execute("INSERT OR IGNORE INTO uses (hash, run) VALUES (?, ?)", {Blob{hash}, run});
}

std::optional<int64_t> RetentionStore::FindRunToPrune(Time ended_before, int64_t spared) {
  return database_.Integer(
      "SELECT id FROM runs AS old WHERE pruned = 1 OR (pruned = 0 AND finished_at < ?"
      " AND id NOT IN (SELECT first_run FROM findings UNION SELECT last_run FROM findings"
      "  UNION SELECT run FROM inquiries JOIN findings ON findings.inquiry = inquiries.id"
      "  UNION SELECT run FROM approvals WHERE run IS NOT NULL)"
      " AND EXISTS (SELECT 1 FROM runs WHERE suite_name = old.suite_name AND id > old.id"
      "  LIMIT 1 OFFSET ?))"
      " ORDER BY id LIMIT 1",
      {ended_before, spared - 1});
}

bool RetentionStore::PruneRun(int64_t run, int64_t tasks) {
  std::vector<int64_t> ids;
  database_.ForEachRow("SELECT id FROM tasks WHERE run = ? LIMIT ?", {run, tasks},
                       [&](Row row) { ids.push_back(row.Integer(0)); });
  for (const int64_t task : ids) {
    database_.Execute("DELETE FROM results WHERE task = ?", {task});
    database_.Execute("DELETE FROM tasks WHERE id = ?", {task});
  }
  database_.Execute("UPDATE runs SET pruned = ? WHERE id = ?", {ids.empty() ? 2 : 1, run});
  if (!ids.empty()) return true;
  for (const char* sql :
       {"DELETE FROM roster WHERE run = ?", "DELETE FROM run_cases WHERE run = ?",
        "DELETE FROM kept_outputs WHERE run = ?", "DELETE FROM inquiries WHERE run = ?",
        "DELETE FROM uses WHERE run = ?", "DELETE FROM run_notes WHERE run = ?",
        "UPDATE run_documents SET request = x'' WHERE run = ?"}) {
    database_.Execute(sql, {run});
  }
  return false;
}

void RetentionStore::PruneUnused(Time before) {
  database_.Execute("DELETE FROM transcripts WHERE digest NOT IN (SELECT hash FROM uses)");
  std::vector<Digest> uploads;
  database_.ForEachRow(
      "SELECT hash FROM uploads WHERE offered_at < ? AND hash NOT IN (SELECT hash FROM uses)",
      {before}, [&](Row row) { uploads.push_back(row.Bytes(0)); });
  for (const Digest& upload : uploads) UploadStore(database_).RemoveUpload(upload);
  database_.Execute(
      "DELETE FROM events WHERE at < ? AND NOT EXISTS"
      " (SELECT 1 FROM webhooks WHERE last_event < events.id)",
      {before});
}

}  // namespace reprofarm
