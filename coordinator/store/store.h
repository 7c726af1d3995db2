// Everything that the coordinator keeps. All SQL is in this folder. One thread uses a Store at a
// time, inside Transact; database.h says how it fails.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/crypto.h"
#include "coordinator/store/database.h"
#include "coordinator/verdict/evidence.h"
#include "proto/agent.pb.h"
#include "proto/farm.pb.h"

namespace reprofarm {

// The numbers are stored.
enum class Role { kNone = 0, kAgent = 1, kViewer = 2, kOperator = 3 };

inline std::string_view RoleName(Role role) {
  if (role == Role::kAgent) return "agent";
  return role == Role::kOperator ? "operator" : "viewer";
}

struct StoredDevice {
  int64_t id = 0;
  v1::Hello hello;  // With the name that the device goes by.
  bool connected = false;
  Time last_seen;
};

struct StoredRun {
  int64_t id = 0;
  std::string lease_key;
  v1::SubmitRunRequest request;
  Time submitted;

  Time Deadline() const { return submitted + Duration(request.timeout_ms()); }
};

struct StoredTask {
  int64_t id = 0;
  int64_t run = 0;
  int64_t device = 0;
  int case_index = 0;
  int variation_index = 0;
  int leases = 0;
  int failures = 0;
};

struct PendingWork {
  bool on_connected_devices = false;
  std::vector<std::string> absent_devices;  // Filled only if there is none on connected ones.
};

class Store {
 public:
  // A writer creates or migrates the database.
  Store(const Path& path, Database::Mode mode);

  void Transact(const std::function<void()>& work) { database_.Transact(work); }

  // devices.cc. Tokens and secrets are stored as hashes.
  void AddToken(const std::string& token, Role role, Time now);
  Role RoleOf(const std::string& token);
  // Creates the device or replaces its secret. Returns whether it is new.
  bool EnrolDevice(const v1::Hello& hello, const std::string& secret, Time now);
  // None unless the device is enrolled with this secret.
  std::optional<int64_t> Authenticate(const std::string& device_id, const std::string& secret);
  // Appends a number to its name if another device has it.
  StoredDevice MarkConnected(int64_t device, const v1::Hello& hello, Time now);
  void MarkDisconnected(int64_t device, Time now);
  void MarkAllDisconnected(Time now);
  std::vector<StoredDevice> Devices();

  // runs.cc
  std::optional<int64_t> FindSubmission(const std::string& submission_key);
  // `known_answers` has one entry for each case.
  StoredRun AddRun(const v1::SubmitRunRequest& request, const std::vector<Digest>& known_answers,
                   Time now);
  StoredRun LoadRun(int64_t run);
  std::vector<int64_t> OpenRunIds();
  // Throws ErrorKind::kNotFound for an unknown run.
  v1::Run DescribeRun(int64_t run);
  std::vector<v1::Run> NewestRuns(int64_t limit);
  void SetWaitingFor(int64_t run, const std::string& reason);
  // Abandons its pending tasks.
  void EndRun(int64_t run, v1::RunState state, Time now);
  void SaveReport(int64_t run, const v1::Report& report);
  std::optional<v1::Report> SavedReport(int64_t run);

  // tasks.cc
  bool IsOnRoster(int64_t run, int64_t device);
  // Puts the device on the roster with a task for each variation of these cases. For a device that
  // is on it already, adds what is missing and restores what was withdrawn.
  void Enlist(const StoredRun& run, const StoredDevice& device, const std::vector<int>& cases);
  // Withdraws the tasks of --once devices that left before `left_before`. Returns whether any were.
  bool WithdrawTasksOfDeparted(int64_t run, Time left_before);
  PendingWork FindPendingWork(int64_t run);
  // Grants one more lease on the device's oldest pending task.
  std::optional<StoredTask> LeaseNextTask(int64_t device);
  // None unless the lease was granted to this device.
  std::optional<StoredTask> FindLeasedTask(const v1::Lease& lease, int64_t device);
  // Returns false, and changes nothing, if this lease already has its result. A transcript is kept
  // apart, once for each digest, so it must be that of the first digest.
  bool AddResult(v1::Result result, Time now);
  void CountFailure(const StoredTask& task);
  void FinishTask(const StoredTask& task);

  // evidence.cc
  Evidence LoadEvidence(int64_t run);
  std::optional<v1::Transcript> FindTranscript(const Digest& digest);
  // Each device with the environment of its last result in the run.
  std::vector<StoredDevice> Roster(int64_t run);

 private:
  // Reads the columns id, hello, connected and last_seen.
  static StoredDevice ReadDevice(Row row);
  v1::Hello WithFreeName(v1::Hello hello);
  int64_t EnvironmentId(const v1::Environment& environment);
  void CountTasks(int64_t run, int64_t added, int64_t finished);

  Database database_;
};

google::protobuf::Timestamp ToTimestamp(Time time);

}  // namespace reprofarm
