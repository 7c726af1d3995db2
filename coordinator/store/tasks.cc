// A task's state is written out as a number, so that SQLite can use the index of pending tasks.
#include "coordinator/store/store.h"

namespace reprofarm {
namespace {

// Reads the columns id, run, device, case_index, variation_index, leases, failures and round.
StoredTask ReadTask(Row row) {
  return {.id = row.Integer(0),
          .run = row.Integer(1),
          .device = row.Integer(2),
          .case_index = static_cast<int>(row.Integer(3)),
          .variation_index = static_cast<int>(row.Integer(4)),
          .leases = static_cast<int>(row.Integer(5)),
          .failures = static_cast<int>(row.Integer(6)),
          .round = row.Integer(7)};
}

}  // namespace

bool Store::IsOnRoster(int64_t run, int64_t device) {
  return database_.Integer("SELECT 1 FROM roster WHERE run = ? AND device = ?", {run, device})
      .has_value();
}

void Store::Enlist(const StoredRun& run, const StoredDevice& device,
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

bool Store::WithdrawTasksOfDeparted(int64_t run, Time left_before) {
  const int64_t withdrawn = database_.Execute(
      "UPDATE tasks SET state = 3 WHERE run = ?1 AND state = 0 AND device IN"
      " (SELECT id FROM roster JOIN devices ON id = device"
      "  WHERE run = ?1 AND once AND NOT connected AND last_seen < ?2)",
      {run, left_before});
  CountTasks(run, -withdrawn, 0);
  return withdrawn > 0;
}

void Store::WithdrawTasks(int64_t run, int64_t device) {
  CountTasks(
      run,
      -database_.Execute("UPDATE tasks SET state = 3 WHERE run = ? AND device = ? AND state = 0",
                         {run, device}),
      0);
}

bool Store::IsWithdrawn(int64_t task) {
  return database_.Integer("SELECT 1 FROM tasks WHERE id = ? AND state = 3", {task}).has_value();
}

bool Store::AddConfirmation(StoredTask task) {
  const int64_t added = database_.Execute(
      "INSERT OR IGNORE INTO tasks (run, device, case_index, variation_index, round)"
      " VALUES (?, ?, ?, ?, 1)",
      {task.run, task.device, task.case_index, task.variation_index});
  CountTasks(task.run, added, 0);
  return added > 0;
}

// Its round need only differ from every other task's.
void Store::AddProbe(StoredTask task, const StoredProbe& probe) {
  database_.Execute(
      "INSERT INTO tasks (run, device, case_index, variation_index, round)"
      " SELECT ?, ?, ?, ?, max(id) + 2 FROM tasks",
      {task.run, task.device, task.case_index, task.variation_index});
  database_.Execute(
      "INSERT INTO probes (task, inquiry, is_for_suspect, probe) VALUES (last_insert_rowid(), ?, "
      "?, ?)",
      {probe.inquiry, probe.is_for_suspect ? 1 : 0, Blob{probe.probe.SerializeAsString()}});
  CountTasks(task.run, 1, 0);
}

std::optional<StoredProbe> Store::FindProbe(int64_t task) {
  std::optional<StoredProbe> probe;
  database_.ForEachRow(
      "SELECT inquiry, is_for_suspect, probe FROM probes WHERE task = ?", {task},
      [&](Row row) { probe = {row.Integer(0), row.Integer(1) != 0, row.Parse<v1::Probe>(2)}; });
  return probe;
}

void Store::ForgetProbe(int64_t task) {
  database_.Execute("DELETE FROM probes WHERE task = ?", {task});
}

PendingWork Store::FindPendingWork(int64_t run, Time left_after) {
  const std::optional<int64_t> any = database_.Integer(
      "SELECT 1 FROM tasks INDEXED BY pending_tasks CROSS JOIN devices ON devices.id = device"
      " WHERE tasks.state = 0 AND run = ?"
      "  AND iif(connected, paused = '', round > 0 AND last_seen > ?) LIMIT 1",
      {run, left_after});
  PendingWork pending{.on_connected_devices = any.has_value()};
  if (any) return pending;
  database_.ForEachRow(
      "SELECT name, connected FROM devices WHERE id IN (SELECT device FROM tasks"
      " INDEXED BY pending_tasks WHERE state = 0 AND run = ? AND round = 0) ORDER BY name",
      {run}, [&](Row row) {
        (row.Integer(1) != 0 ? pending.paused_devices : pending.absent_devices)
            .push_back(row.Bytes(0));
      });
  return pending;
}

std::optional<StoredTask> Store::LeaseNextTask(int64_t device) {
  std::optional<StoredTask> task;
  database_.ForEachRow(
      "UPDATE tasks SET leases = leases + 1"
      " WHERE id = (SELECT id FROM tasks WHERE device = ? AND state = 0 ORDER BY run, id LIMIT 1)"
      " RETURNING id, run, device, case_index, variation_index, leases, failures, round",
      {device}, [&](Row row) { task = ReadTask(row); });
  return task;
}

std::optional<StoredTask> Store::FindLeasedTask(const v1::Lease& lease, int64_t device) {
  std::optional<StoredTask> task;
  database_.ForEachRow(
      "SELECT tasks.id, run, device, case_index, variation_index, leases, failures, round"
      " FROM tasks JOIN runs ON runs.id = run"
      " WHERE tasks.id = ? AND device = ? AND lease_key = ? AND ? BETWEEN 1 AND leases",
      {lease.task(), device, lease.run_key(), lease.attempt()},
      [&](Row row) { task = ReadTask(row); });
  return task;
}

void Store::CountFailure(const StoredTask& task) {
  database_.Execute("UPDATE tasks SET failures = failures + 1 WHERE id = ?", {task.id});
}

void Store::FinishTask(const StoredTask& task) {
  CountTasks(task.run, 0,
             database_.Execute("UPDATE tasks SET state = 1 WHERE id = ? AND state = 0", {task.id}));
}

void Store::CountTasks(int64_t run, int64_t added, int64_t finished) {
  if (added == 0 && finished == 0) return;
  database_.Execute("UPDATE runs SET tasks = tasks + ?, tasks_done = tasks_done + ? WHERE id = ?",
                    {added, finished, run});
}

}  // namespace reprofarm
