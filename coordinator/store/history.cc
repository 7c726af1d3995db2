#include "coordinator/store/history.h"

#include "coordinator/store/results.h"

namespace reprofarm {

void HistoryStore::SaveCaseRun(const Digest& case_id, const v1::CaseRun& summary) {
  database_.Execute("INSERT OR REPLACE INTO case_history (case_id, run, summary) VALUES (?, ?, ?)",
                    {Blob{case_id}, summary.run(), Blob{summary.SerializeAsString()}});
}

void HistoryStore::SaveDeviceRun(int64_t device, v1::DeviceRun summary) {
  std::optional<int64_t> environment;
  if (summary.has_environment())
    environment = ResultStore(database_).EnvironmentId(summary.environment());
  summary.clear_environment();
  database_.Execute(
      "INSERT OR REPLACE INTO device_history (device, run, environment, summary)"
      " VALUES (?, ?, ?, ?)",
      {device, summary.run(), OrNull(environment), Blob{summary.SerializeAsString()}});
}

std::vector<v1::CaseRun> HistoryStore::CaseRuns(const Digest& case_id, RunRange range) {
  std::vector<v1::CaseRun> runs;
  database_.ForEachRow(
      "SELECT summary FROM case_history WHERE case_id = ? AND run < ? ORDER BY run DESC LIMIT ?",
      {Blob{case_id}, range.before, range.limit},
      [&](Row row) { runs.push_back(row.Parse<v1::CaseRun>(0)); });
  return runs;
}

std::vector<v1::DeviceRun> HistoryStore::DeviceRuns(int64_t device, RunRange range) {
  std::vector<v1::DeviceRun> runs;
  database_.ForEachRow(
      "SELECT summary, environment FROM device_history WHERE device = ? AND run < ?"
      " ORDER BY run DESC LIMIT ?",
      {device, range.before, range.limit}, [&](Row row) {
        v1::DeviceRun& run = runs.emplace_back(row.Parse<v1::DeviceRun>(0));
        if (!row.IsNull(1))
          *run.mutable_environment() = ResultStore(database_).LoadEnvironment(row.Integer(1));
      });
  return runs;
}

std::vector<int64_t> HistoryStore::RecentRuns(int64_t device, int64_t before, Time since,
                                              Time until) {
  std::vector<int64_t> runs;
  database_.ForEachRow(
      "SELECT run FROM device_history CROSS JOIN runs ON id = run WHERE device = ? AND run < ?"
      " AND environment IS NOT NULL AND NOT pruned AND submitted_at BETWEEN ? AND ?"
      " ORDER BY run DESC",
      {device, before, since, until}, [&](Row row) { runs.push_back(row.Integer(0)); });
  return runs;
}

std::optional<v1::Environment> HistoryStore::EnvironmentBefore(int64_t device, int64_t run) {
  const std::optional<int64_t> id = database_.Integer(
      "SELECT environment FROM device_history WHERE device = ? AND run < ?"
      " AND environment IS NOT NULL ORDER BY run DESC LIMIT 1",
      {device, run});
  return id ? std::optional(ResultStore(database_).LoadEnvironment(*id)) : std::nullopt;
}

}  // namespace reprofarm
