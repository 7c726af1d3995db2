// Everything that the coordinator keeps. All SQL is in this folder. One thread uses a Store at a
// time, inside Transact; database.h says how it fails.
#pragma once

#include "coordinator/store/baselines.h"
#include "coordinator/store/devices.h"
#include "coordinator/store/events.h"
#include "coordinator/store/evidence.h"
#include "coordinator/store/findings.h"
#include "coordinator/store/history.h"
#include "coordinator/store/results.h"
#include "coordinator/store/retention.h"
#include "coordinator/store/runs.h"
#include "coordinator/store/tasks.h"
#include "coordinator/store/tokens.h"
#include "coordinator/store/uploads.h"

namespace reprofarm {

class Store {
 public:
  // A writer creates or migrates the database.
  Store(const Path& path, Database::Mode mode);

  void Transact(const std::function<void()>& work) { database_.Transact(work); }

  void AllOrNothing(const std::function<void()>& work) { database_.AllOrNothing(work); }
  int64_t CountChanges() const { return database_.CountChanges(); }
  void CopyTo(const Path& target) { database_.CopyTo(target); }
  int64_t Bytes();

  // Each part is a view of the one database, and must not outlive the Store.
  TokenStore tokens() { return TokenStore(database_); }
  DeviceStore devices() { return DeviceStore(database_); }
  RunStore runs() { return RunStore(database_); }
  TaskStore tasks() { return TaskStore(database_); }
  ResultStore results() { return ResultStore(database_); }
  FindingStore findings() { return FindingStore(database_); }
  BaselineStore baselines() { return BaselineStore(database_); }
  UploadStore uploads() { return UploadStore(database_); }
  HistoryStore history() { return HistoryStore(database_); }
  EventStore events() { return EventStore(database_); }
  RetentionStore retention() { return RetentionStore(database_); }
  EvidenceStore evidence() { return EvidenceStore(database_); }

 private:
  Database database_;
};

}  // namespace reprofarm
