// Everything that the coordinator keeps. All SQL is in this folder. One thread uses a Store at a
// time, inside Transact; database.h says how it fails.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/crypto.h"
#include "coordinator/store/database.h"
#include "coordinator/verdict/evidence.h"
#include "proto/agent.pb.h"
#include "proto/farm.pb.h"
#include "proto/inquiry.pb.h"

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
  v1::DeviceState state = v1::DEVICE_STATE_IN_SERVICE;
  std::string paused;
  std::optional<Time> last_tested;

  bool CanWork() const {
    return state == v1::DEVICE_STATE_IN_SERVICE || state == v1::DEVICE_STATE_QUARANTINED;
  }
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
  int64_t round = 0;

  bool IsConfirmation() const { return round == 1; }
  bool IsProbe() const { return round > 1; }
};

struct StoredProbe {
  int64_t inquiry = 0;
  bool is_for_suspect = false;
  v1::Probe probe;
};

struct StoredInquiry {
  int64_t id = 0;
  int64_t run = 0;
  int case_index = 0;
  internal::Inquiry inquiry;
};

struct StoredFinding {
  v1::Finding finding;
  std::optional<int64_t> inquiry;
};

struct StoredUpload {
  int64_t size = 0;
  int64_t held = 0;
};

struct PendingWork {
  bool on_connected_devices = false;
  // Filled only if there is none on connected ones.
  std::vector<std::string> absent_devices;
  std::vector<std::string> paused_devices;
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
  void SetPaused(int64_t device, const std::string& reason);
  std::vector<StoredDevice> Devices();
  // By name or by id. Throws ErrorKind::kNotFound.
  StoredDevice FindDevice(const std::string& name);
  // Also on the rosters of open runs.
  void ChangeDevice(int64_t device, const v1::DeviceChange& change);
  v1::DeviceLog DeviceLog(int64_t device);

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
  void WithdrawTasks(int64_t run, int64_t device);
  bool IsWithdrawn(int64_t task);
  // Returns whether it is new.
  bool AddConfirmation(StoredTask task);
  void AddProbe(StoredTask task, const StoredProbe& probe);
  // None once it has been taken.
  std::optional<StoredProbe> FindProbe(int64_t task);
  void ForgetProbe(int64_t task);
  // A confirmation or a probe is awaited on an absent device only if that left after `left_after`.
  PendingWork FindPendingWork(int64_t run, Time left_after);
  // Grants one more lease on the device's oldest pending task.
  std::optional<StoredTask> LeaseNextTask(int64_t device);
  // None unless the lease was granted to this device.
  std::optional<StoredTask> FindLeasedTask(const v1::Lease& lease, int64_t device);
  void CountFailure(const StoredTask& task);
  void FinishTask(const StoredTask& task);

  // results.cc
  // Returns false, and changes nothing, if this lease already has its result. A transcript is kept
  // apart, once for each digest, so it must be that of the first digest.
  bool AddResult(const StoredTask& task, v1::Result result, Time now);
  void AddTiming(const StoredTask& task, const std::string& limits, double microseconds);
  std::optional<v1::Kept> FindKept(int64_t run, int64_t device, int case_index);

  // findings.cc
  int64_t CountInquiries(int64_t run);
  // None if there is one for this case and these sides already.
  std::optional<int64_t> AddInquiry(const StoredInquiry& inquiry);
  StoredInquiry LoadInquiry(int64_t id);
  void SaveInquiry(const StoredInquiry& inquiry);
  // The oldest first: the open ones, and those that `run` showed first; or with no run, all.
  std::vector<v1::Finding> Findings(std::optional<int64_t> run);
  std::optional<StoredFinding> FindFinding(const std::string& id);
  void SaveFinding(const StoredFinding& stored);

  // baselines.cc
  // Gives it its id.
  void AddApproval(v1::Approval& approval);
  void AddBaseline(int64_t approval, const Digest& case_id, const std::string& group,
                   const Digest& digest);
  void UndoApproval(const v1::Approval& approval);
  v1::ApprovalList Approvals();

  // uploads.cc
  std::optional<StoredUpload> FindUpload(const Digest& hash);
  void AddChunk(const v1::Chunk& chunk);
  // The one that starts there; empty if none does.
  std::string ReadChunk(const Digest& hash, int64_t offset);
  void RemoveUpload(const Digest& hash);

  // evidence.cc
  Evidence LoadEvidence(int64_t run, Time now);
  std::optional<v1::Transcript> FindTranscript(const Digest& digest);
  // Each device with the environment of its last result in the run.
  std::vector<StoredDevice> Roster(int64_t run);

 private:
  // Reads the columns id, hello, connected, last_seen, state, paused and last_tested.
  static StoredDevice ReadDevice(Row row);
  v1::Hello WithFreeName(v1::Hello hello);
  int64_t EnvironmentId(const v1::Environment& environment);
  void LoadAttempts(const std::map<int64_t, Witness*>& by_device, Evidence& evidence);
  void LoadPastTimings(const std::map<int64_t, Witness*>& by_device, int64_t run);
  void CountTasks(int64_t run, int64_t added, int64_t finished);

  Database database_;
};

google::protobuf::Timestamp ToTimestamp(Time time);

}  // namespace reprofarm
