// A task's state is written out as a number, so that SQLite can use the index of pending tasks.
#include <map>
#include <memory>

#include "base/text.h"
#include "coordinator/store/store.h"

namespace reprofarm {
namespace {

// Reads the columns id, run, device, case_index, variation_index, leases and failures.
StoredTask ReadTask(Row row) {
  return {.id = row.Integer(0),
          .run = row.Integer(1),
          .device = row.Integer(2),
          .case_index = static_cast<int>(row.Integer(3)),
          .variation_index = static_cast<int>(row.Integer(4)),
          .leases = static_cast<int>(row.Integer(5)),
          .failures = static_cast<int>(row.Integer(6))};
}

Digest HashOf(const v1::Environment& environment) {
  Sha256 hash;
  const auto add = [&](const std::string& text) { hash.Add(Cat(text.size(), ':', text)); };
  add(environment.architecture());
  add(environment.model());
  const auto& settings = environment.settings();
  for (const auto& [key, value] :
       std::map<std::string, std::string>(settings.begin(), settings.end())) {
    add(key);
    add(value);
  }
  return hash.Finish();
}

}  // namespace

bool Store::IsOnRoster(int64_t run, int64_t device) {
  return database_.Integer("SELECT 1 FROM roster WHERE run = ? AND device = ?", {run, device})
      .has_value();
}

void Store::Enlist(const StoredRun& run, const StoredDevice& device,
                   const std::vector<int>& cases) {
  database_.Execute("INSERT OR REPLACE INTO roster (run, device, hello) VALUES (?, ?, ?)",
                    {run.id, device.id, Blob{device.hello.SerializeAsString()}});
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

PendingWork Store::FindPendingWork(int64_t run) {
  PendingWork pending;
  pending.on_connected_devices = database_
                                     .Integer(
                                         "SELECT 1 FROM tasks INDEXED BY pending_tasks CROSS JOIN "
                                         "devices ON devices.id = device"
                                         " WHERE state = 0 AND run = ? AND connected LIMIT 1",
                                         {run})
                                     .has_value();
  if (pending.on_connected_devices) return pending;
  database_.ForEachRow(
      "SELECT name FROM devices WHERE id IN"
      " (SELECT device FROM tasks INDEXED BY pending_tasks WHERE state = 0 AND run = ?) ORDER BY "
      "name",
      {run}, [&](Row row) { pending.absent_devices.push_back(row.Bytes(0)); });
  return pending;
}

std::optional<StoredTask> Store::LeaseNextTask(int64_t device) {
  std::optional<StoredTask> task;
  database_.ForEachRow(
      "UPDATE tasks SET leases = leases + 1"
      " WHERE id = (SELECT min(id) FROM tasks WHERE device = ? AND state = 0)"
      " RETURNING id, run, device, case_index, variation_index, leases, failures",
      {device}, [&](Row row) { task = ReadTask(row); });
  return task;
}

std::optional<StoredTask> Store::FindLeasedTask(const v1::Lease& lease, int64_t device) {
  std::optional<StoredTask> task;
  database_.ForEachRow(
      "SELECT tasks.id, run, device, case_index, variation_index, leases, failures"
      " FROM tasks JOIN runs ON runs.id = run"
      " WHERE tasks.id = ? AND device = ? AND lease_key = ? AND ? BETWEEN 1 AND leases",
      {lease.task(), device, lease.run_key(), lease.attempt()},
      [&](Row row) { task = ReadTask(row); });
  return task;
}

bool Store::AddResult(v1::Result result, Time now) {
  v1::Outcome& outcome = *result.mutable_outcome();
  const std::unique_ptr<v1::Transcript> transcript(outcome.release_transcript());
  const int64_t added = database_.Execute(
      "INSERT OR IGNORE INTO results (task, attempt, environment, outcome, received_at)"
      " VALUES (?, ?, ?, ?, ?)",
      {result.lease().task(), result.lease().attempt(), EnvironmentId(result.environment()),
       Blob{outcome.SerializeAsString()}, now});
  if (added > 0 && transcript != nullptr) {
    database_.Execute("INSERT OR IGNORE INTO transcripts (digest, transcript) VALUES (?, ?)",
                      {Blob{outcome.digests(0).digest()}, Blob{transcript->SerializeAsString()}});
  }
  return added > 0;
}

void Store::CountFailure(const StoredTask& task) {
  database_.Execute("UPDATE tasks SET failures = failures + 1 WHERE id = ?", {task.id});
}

void Store::FinishTask(const StoredTask& task) {
  CountTasks(task.run, 0,
             database_.Execute("UPDATE tasks SET state = 1 WHERE id = ? AND state = 0", {task.id}));
}

int64_t Store::EnvironmentId(const v1::Environment& environment) {
  const Blob hash{HashOf(environment)};
  if (const auto id = database_.Integer("SELECT id FROM environments WHERE hash = ?", {hash})) {
    return *id;
  }
  return database_
      .Integer("INSERT INTO environments (hash, environment) VALUES (?, ?) RETURNING id",
               {hash, Blob{environment.SerializeAsString()}})
      .value_or(0);
}

void Store::CountTasks(int64_t run, int64_t added, int64_t finished) {
  if (added == 0 && finished == 0) return;
  database_.Execute("UPDATE runs SET tasks = tasks + ?, tasks_done = tasks_done + ? WHERE id = ?",
                    {added, finished, run});
}

}  // namespace reprofarm
