// Summaries of the runs that have ended, by case and by device. Lists have the newest first.
#pragma once

#include <optional>
#include <vector>

#include "base/crypto.h"
#include "coordinator/store/database.h"
#include "coordinator/store/runs.h"
#include "proto/status.pb.h"

namespace reprofarm {

class HistoryStore {
 public:
  explicit HistoryStore(Database& database) : database_(database) {}

  void SaveCaseRun(const Digest& case_id, const v1::CaseRun& summary);
  void SaveDeviceRun(int64_t device, v1::DeviceRun summary);
  std::vector<v1::CaseRun> CaseRuns(const Digest& case_id, RunRange range);
  std::vector<v1::DeviceRun> DeviceRuns(int64_t device, RunRange range);
  // The unpruned runs before `before`, submitted in that period, in which the device gave results.
  std::vector<int64_t> RecentRuns(int64_t device, int64_t before, Time since, Time until);
  // The device's environment in its last run with a result before this run.
  std::optional<v1::Environment> EnvironmentBefore(int64_t device, int64_t run);

 private:
  Database& database_;
};

}  // namespace reprofarm
