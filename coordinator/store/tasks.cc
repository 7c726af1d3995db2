#include "coordinator/store/tasks.h"

namespace reprofarm {
namespace {

// Reads the columns id, run, device, case_index, variation_index, leases, failures, round,
// interruptions and slices.
StoredTask ReadTask(Row row) {
  return {.id = row.Integer(0),
          .run = row.Integer(1),
          .device = row.Integer(2),
          .case_index = static_cast<int>(row.Integer(3)),
          .variation_index = static_cast<int>(row.Integer(4)),
          .leases = static_cast<int>(row.Integer(5)),
          .failures = static_cast<int>(row.Integer(6)),
          .round = row.Integer(7),
          .interruptions = static_cast<int>(row.Integer(8)),
          .slices = row.Integer(9)};
}

}  // namespace

bool TaskStore::IsOnRoster(int64_t run, int64_t device) {
  return database_.Integer("SELECT 1 FROM roster WHERE run = ? AND device = ?", {run, device})
      .has_value();
}

void TaskStore::Enlist(const StoredRun& run, const StoredDevice& device,
                       const std::vector<int>& cases) {
  database_.Execute(
      "INSERT OR REPLACE INTO roster (run, device, hello, state) VALUES (?, ?, ?, ?)",
      {run.id, device.id, Blob{device.hello.SerializeAsString()}, int64_t{device.state}});
  int64_t added = database_.Execute(
      "UPDATE tasks SET state = 0 WHERE run = ? AND device = ? AND state = 3", {run.id, device.id});
  for (const int index : cases) {
    for (int variation = 0; variation < run.request.suite().cases(index).variations_size();
         ++variation) {
      added += database_.Execute(
          "INSERT OR IGNORE INTO tasks (run, device, case_index, variation_index) VALUES (?, ?, ?, "
          "?)",
          {run.id, device.id, index, variation});
    }
  }
  CountTasks(run.id, added, 0);
}

bool TaskStore::WithdrawTasksOfDeparted(int64_t run, Time left_before) {
  const int64_t withdrawn = database_.Execute(
      "UPDATE tasks INDEXED BY pending_tasks SET state = 3 WHERE run = ?1 AND state = 0 AND device "
      "IN"
      " (SELECT id FROM roster JOIN devices ON id = device"
      "  WHERE run = ?1 AND once AND NOT connected AND last_seen < ?2)",
      {run, left_before});
  CountTasks(run, -withdrawn, 0);
  return withdrawn > 0;
}

void TaskStore::WithdrawTasks(int64_t run, int64_t device) {
  CountTasks(
      run,
      -database_.Execute("UPDATE tasks SET state = 3 WHERE run = ? AND device = ? AND state = 0",
                         {run, device}),
      0);
}

bool TaskStore::IsWithdrawn(int64_t task) {
  return database_.Integer("SELECT 1 FROM tasks WHERE id = ? AND state = 3", {task}).has_value();
}

bool TaskStore::AddConfirmation(StoredTask task) {
  const int64_t added = database_.Execute(
      "INSERT OR IGNORE INTO tasks (run, device, case_index, variation_index, round)"
      " VALUES (?, ?, ?, ?, 1)",
      {task.run, task.device, task.case_index, task.variation_index});
  CountTasks(task.run, added, 0);
  return added > 0;
}

// A probe's round must be above 1 and unique, so it is made from the highest task id.
void TaskStore::AddProbe(StoredTask task, const StoredProbe& probe) {
  database_.Execute(
      "INSERT INTO tasks (run, device, case_index, variation_index, round)"
      " SELECT ?, ?, ?, ?, max(id) + 2 FROM tasks",
      {task.run, task.device, task.case_index, task.variation_index});
  database_.Execute(
      "INSERT INTO probes (task, inquiry, is_for_suspect, probe) VALUES (last_insert_rowid(), ?, "
      "?, ?)",
      {probe.diagnosis, probe.is_for_suspect ? 1 : 0, Blob{probe.probe.SerializeAsString()}});
  CountTasks(task.run, 1, 0);
}

std::optional<StoredProbe> TaskStore::FindProbe(int64_t task) {
  std::optional<StoredProbe> probe;
  database_.ForEachRow(
      "SELECT inquiry, is_for_suspect, probe FROM probes WHERE task = ?", {task},
      [&](Row row) { probe = {row.Integer(0), row.Integer(1) != 0, row.Parse<v1::Probe>(2)}; });
  return probe;
}

void TaskStore::ForgetProbe(int64_t task) {
  database_.Execute("DELETE FROM probes WHERE task = ?", {task});
}

std::optional<int64_t> TaskStore::FindBusyDevice(int64_t run, int64_t from, Time left_after) {
  return database_.Integer(
      "SELECT device FROM roster CROSS JOIN devices ON id = device"
      " WHERE run = ?1 AND device >= ?2 AND iif(connected, paused = '', last_seen > ?3) AND EXISTS"
      "  (SELECT 1 FROM tasks INDEXED BY pending_tasks"
      "   WHERE run = ?1 AND tasks.device = roster.device AND tasks.state = 0"
      "    AND (connected OR may_return OR round > 0))"
      " ORDER BY device LIMIT 1",
      {run, from, left_after});
}

std::set<int> TaskStore::CasesBeingFollowedUp(int64_t run) {
  std::set<int> cases;
  database_.ForEachRow(
      "SELECT case_index FROM roster CROSS JOIN devices ON devices.id = roster.device"
      " CROSS JOIN tasks INDEXED BY pending_tasks USING (run, device)"
      " WHERE run = ? AND connected AND paused = '' AND tasks.state = 0 AND (round = 0) = 0",
      {run}, [&](Row row) { cases.insert(static_cast<int>(row.Integer(0))); });
  return cases;
}

bool TaskStore::IsInOpenDiagnosis(int64_t run, int64_t device) {
  return database_
      .Integer(
          "SELECT 1 FROM probes CROSS JOIN inquiries ON id = probes.inquiry"
          " WHERE run = ?1 AND ?2 IN (suspect, peer)",
          {run, device})
      .has_value();
}

Stragglers TaskStore::FindStragglers(int64_t run) {
  Stragglers stragglers;
  database_.ForEachRow(
      "SELECT name, connected FROM roster CROSS JOIN devices ON id = device"
      " WHERE run = ?1 AND EXISTS (SELECT 1 FROM tasks INDEXED BY pending_tasks"
      "  WHERE run = ?1 AND tasks.device = roster.device AND tasks.state = 0 AND round = 0)"
      " ORDER BY name",
      {run}, [&](Row row) {
        (row.Integer(1) != 0 ? stragglers.paused : stragglers.absent).push_back(row.Bytes(0));
      });
  return stragglers;
}

std::optional<StoredTask> TaskStore::LeaseNextTask(int64_t run, int64_t device) {
  std::optional<StoredTask> task;
  database_.ForEachRow(
      "SELECT id, run, device, case_index, variation_index, leases + 1, failures, round,"
      " interruptions, slices FROM tasks INDEXED BY pending_tasks"
      " WHERE run = ? AND device = ? AND state = 0 ORDER BY round = 0, id LIMIT 1",
      {run, device}, [&](Row row) { task = ReadTask(row); });
  if (task) database_.Execute("UPDATE tasks SET leases = leases + 1 WHERE id = ?", {task->id});
  return task;
}

std::optional<StoredTask> TaskStore::FindLeasedTask(const v1::Lease& lease, int64_t device) {
  std::optional<StoredTask> task;
  database_.ForEachRow(
      "SELECT tasks.id, run, device, case_index, variation_index, leases, failures, round,"
      " interruptions, slices FROM tasks JOIN runs ON runs.id = run"
      " WHERE NOT pruned AND tasks.id = ? AND device = ? AND lease_key = ?"
      " AND ? BETWEEN 1 AND leases + iif(tasks.id <= last_restored_task, 1000000, 0)",
      {lease.task(), device, lease.run_key(), lease.attempt()},
      [&](Row row) { task = ReadTask(row); });
  return task;
}

void TaskStore::SaveCounts(const StoredTask& task) {
  database_.Execute("UPDATE tasks SET failures = ?, interruptions = ?, slices = ? WHERE id = ?",
                    {task.failures, task.interruptions, task.slices, task.id});
}

void TaskStore::FinishTask(const StoredTask& task) {
  CountTasks(task.run, 0,
             database_.Execute("UPDATE tasks SET state = 1 WHERE id = ? AND state = 0", {task.id}));
}

void TaskStore::CountTasks(int64_t run, int64_t added, int64_t finished) {
  if (added == 0 && finished == 0) return;
  database_.Execute("UPDATE runs SET tasks = tasks + ?, tasks_done = tasks_done + ? WHERE id = ?",
                    {added, finished, run});
}

}  // namespace reprofarm
