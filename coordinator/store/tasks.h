// Each run's roster of devices, and their tasks and leases.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "coordinator/store/database.h"
#include "coordinator/store/devices.h"
#include "coordinator/store/runs.h"
#include "proto/agent.pb.h"

namespace reprofarm {

struct StoredTask {
  int64_t id = 0;
  int64_t run = 0;
  int64_t device = 0;
  int case_index = 0;
  int variation_index = 0;
  int leases = 0;
  int failures = 0;
  int64_t round = 0;
  int interruptions = 0;
  int64_t slices = 0;  // How many slices of its soak are done.

  bool IsConfirmation() const { return round == 1; }
  bool IsProbe() const { return round > 1; }
};

struct StoredProbe {
  int64_t diagnosis = 0;
  bool is_for_suspect = false;
  v1::Probe probe;
};

// The devices that have tasks left and are not at work.
struct Stragglers {
  std::vector<std::string> absent;
  std::vector<std::string> paused;
};

class TaskStore {
 public:
  explicit TaskStore(Database& database) : database_(database) {}

  bool IsOnRoster(int64_t run, int64_t device);
  // Puts the device on the roster with a task for each variation of these cases. For a device that
  // is on it already, adds what is missing and restores what was withdrawn.
  void Enlist(const StoredRun& run, const StoredDevice& device, const std::vector<int>& cases);
  // Withdraws the tasks of --once devices that left before `left_before`. Returns whether any were.
  bool WithdrawTasksOfDeparted(int64_t run, Time left_before);
  void WithdrawTasks(int64_t run, int64_t device);
  bool IsWithdrawn(int64_t task);
  // Adds a rerun that confirms a mismatch. Returns false if that rerun exists already.
  bool AddConfirmation(StoredTask task);
  void AddProbe(StoredTask task, const StoredProbe& probe);
  // Returns nothing once the probe has been answered.
  std::optional<StoredProbe> FindProbe(int64_t task);
  void ForgetProbe(int64_t task);
  // The first device from `from` on that has tasks left, and is at work or may be back in a moment.
  // That is so if it left after `left_after`, and was cut off or owes a rerun.
  std::optional<int64_t> FindBusyDevice(int64_t run, int64_t from, Time left_after);
  Stragglers FindStragglers(int64_t run);
  // The cases with a rerun or a probe that a device at work has yet to finish.
  std::set<int> CasesBeingFollowedUp(int64_t run);
  // Whether the device is a side of a diagnosis that waits for a probe.
  bool IsInOpenDiagnosis(int64_t run, int64_t device);
  // Grants a new lease on the device's oldest rerun or probe in the run, or else its oldest task.
  std::optional<StoredTask> LeaseNextTask(int64_t run, int64_t device);
  // Returns nothing unless the lease was granted to this device.
  std::optional<StoredTask> FindLeasedTask(const v1::Lease& lease, int64_t device);
  // Saves the task's failures, interruptions and slices.
  void SaveCounts(const StoredTask& task);
  void FinishTask(const StoredTask& task);

 private:
  void CountTasks(int64_t run, int64_t added, int64_t finished);

  Database& database_;
};

}  // namespace reprofarm
