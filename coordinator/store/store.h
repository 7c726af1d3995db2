// Everything that the coordinator keeps. All SQL is in this folder. One thread uses a Store at a
// time, inside Transact; database.h says how it fails.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/crypto.h"
#include "coordinator/store/database.h"
#include "coordinator/verdict/evidence.h"
#include "proto/agent.pb.h"
#include "proto/farm.pb.h"
#include "proto/inquiry.pb.h"
#include "proto/status.pb.h"
#include "proto/timings.pb.h"

namespace reprofarm {

struct StoredDevice {
  int64_t id = 0;
  v1::Hello hello;  // With the name that the device goes by.
  bool connected = false;
  Time last_seen;
  v1::DeviceState state = v1::DEVICE_STATE_IN_SERVICE;
  std::string paused;
  std::optional<Time> last_tested;
  bool may_return = false;  // Its agent holds a secret, and has not said goodbye.
  bool is_expired = false;  // As in v1.Device, as of the last MarkExpired.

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
  int interruptions = 0;
  int64_t slices = 0;  // Of its soak, that are done.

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

struct StoredToken {
  int64_t id = 0;
  v1::Role role = v1::ROLE_UNSPECIFIED;
  bool is_revoked = false;
};

struct StoredSuite {
  std::string name;
  std::optional<int64_t> latest_run;  // The newest that stands for it.
  int64_t missed_runs = 0;            // Since then, as far as they have been announced.
};

// The devices that have tasks left and are not at work.
struct Stragglers {
  std::vector<std::string> absent;
  std::vector<std::string> paused;
};

// The newest `limit` runs with a number below `before`.
struct RunRange {
  int64_t before = INT64_MAX;
  int64_t limit = 0;
};

class Store {
 public:
  // A writer creates or migrates the database.
  Store(const Path& path, Database::Mode mode);

  void Transact(const std::function<void()>& work) { database_.Transact(work); }

  void AllOrNothing(const std::function<void()>& work) { database_.AllOrNothing(work); }
  int64_t CountChanges() const { return database_.CountChanges(); }
  void CopyTo(const Path& target) { database_.CopyTo(target); }
  int64_t Bytes();

  // tokens.cc. Tokens and devices' secrets are stored as hashes.
  int64_t AddToken(const std::string& token, v1::Role role, const v1::Note& note);
  std::optional<StoredToken> FindToken(const std::string& token);
  v1::TokenList Tokens();
  // The first note stays.
  void RevokeToken(int64_t token, const v1::Note& note);
  void SetSecret(int64_t device, const std::string& secret, int64_t token);
  // Of the devices that it enrolled, which it returns.
  std::set<int64_t> VoidSecrets(int64_t token);
  // The device that has this secret.
  std::optional<int64_t> Authenticate(const std::string& secret);

  // devices.cc. Adding and connecting append a number to a name that another device has.
  int64_t AddDevice(const v1::Hello& hello, int64_t token, Time now);
  int64_t CountDevices();
  StoredDevice MarkConnected(int64_t device, const v1::Hello& hello, Time now);
  void MarkDisconnected(int64_t device, bool may_return, Time now);
  void MarkAllDisconnected(Time now);
  void MarkExpired(Time seen_before);
  void SetPaused(int64_t device, const std::string& reason);
  std::vector<StoredDevice> Devices();
  // By name or by id; no name is another device's id. The second throws ErrorKind::kNotFound.
  std::optional<StoredDevice> FindDevice(const std::string& name);
  StoredDevice GetDevice(const std::string& name);
  // Also on the rosters of open runs.
  void ChangeDevice(int64_t device, const v1::DeviceChange& change);
  v1::DeviceLog DeviceLog(int64_t device);

  // runs.cc
  std::optional<int64_t> FindSubmission(const std::string& submission_key);
  // `known_answers` has one entry for each case.
  StoredRun AddRun(const v1::SubmitRunRequest& request, const std::vector<Digest>& known_answers,
                   bool is_partial, const internal::LeftOut& left_out, Time now);
  StoredRun LoadRun(int64_t run);
  std::vector<int64_t> OpenRunIds();
  // Throws ErrorKind::kNotFound for an unknown run.
  v1::Run DescribeRun(int64_t run);
  // Of one suite, or with an empty name of all.
  std::vector<v1::Run> Runs(const std::string& suite, RunRange range);
  // The tasks that were ever finished.
  int64_t CountTasksDone();
  void SetTotals(int64_t run, const v1::Totals& totals);
  void MarkLateResults(int64_t run, bool has_any);
  std::vector<int64_t> RunsWithLateResults();
  void SetWaitingFor(int64_t run, const std::string& reason);
  // Abandons its pending tasks.
  void EndRun(int64_t run, v1::RunState state, Time now);
  void SaveReport(int64_t run, const v1::Report& report);
  bool HasReport(int64_t run);
  std::optional<v1::Report> SavedReport(int64_t run);
  // Its fields stay encoded, as unknown ones: it serializes as the above does, and cannot be read.
  std::optional<v1::Report> SavedReportToSend(int64_t run);

  // The open runs then take results on leases that were granted after their backup.
  void MarkRestored();
  std::vector<StoredSuite> Suites();
  StoredSuite LoadSuite(const std::string& name);
  void SaveSuite(const StoredSuite& suite);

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
  // The first device from `from` on that has tasks left, and is at work or may be back in a moment:
  // it was cut off, or owes a rerun, and left after `left_after`.
  std::optional<int64_t> FindBusyDevice(int64_t run, int64_t from, Time left_after);
  Stragglers FindStragglers(int64_t run);
  // Those with a rerun or a probe that a device at work has yet to finish.
  std::set<int> CasesBeingFollowedUp(int64_t run);
  // Whether it is a side of an inquiry that waits for a probe.
  bool IsInOpenInquiry(int64_t run, int64_t device);
  // Grants one more lease on the device's oldest rerun or probe in the run, or else its oldest
  // task.
  std::optional<StoredTask> LeaseNextTask(int64_t run, int64_t device);
  // None unless the lease was granted to this device.
  std::optional<StoredTask> FindLeasedTask(const v1::Lease& lease, int64_t device);
  // Its failures, interruptions and slices.
  void SaveCounts(const StoredTask& task);
  void FinishTask(const StoredTask& task);

  // results.cc
  // Returns false, and changes nothing, if this lease already has a result that is not partial. A
  // transcript is kept apart, once for each digest, so it must be that of the first digest.
  bool AddResult(const StoredTask& task, v1::Result result, Time now);
  internal::PastTimings LoadTimings(int64_t device);
  void SaveTimings(int64_t device, const internal::PastTimings& timings);
  // The suite's own, and reruns. With no case, those of all cases, each with its index.
  std::vector<std::pair<int, Attempt>> AttemptsOf(int64_t run, int64_t device,
                                                  const Digest& case_id = "");
  std::optional<int64_t> FindEnvironment(const v1::Environment& environment);
  v1::Environment LoadEnvironment(int64_t id);
  std::optional<v1::Kept> FindKept(int64_t run, int64_t device, int case_index);

  // findings.cc
  int64_t CountInquiries(int64_t run);
  // None if there is one for this case and these sides already.
  std::optional<int64_t> AddInquiry(const StoredInquiry& inquiry);
  StoredInquiry LoadInquiry(int64_t id);
  void SaveInquiry(const StoredInquiry& inquiry);
  // Returns false if the answer was refuted already. That is never undone.
  bool AddProof(const Digest& case_id, const Answer& answer, bool is_refuted, int64_t run);
  bool IsRefuted(const Digest& case_id, const Answer& answer);
  int64_t CountRefuted();
  // The run's findings as they last entered the list of findings: once it has a report, that one's.
  std::vector<v1::Finding> Announced(int64_t run);
  void SaveAnnounced(int64_t run, const std::vector<v1::Finding>& findings);
  // The ids of the open findings whose waiver ends by then.
  std::vector<std::string> FindingsWaivedUntil(Time time);
  // The oldest first: the open ones, and those that `run` showed first.
  std::vector<v1::Finding> Findings(int64_t run = 0);
  // The newest first, of those that were first seen before the finding `before`, if that is given.
  std::vector<v1::Finding> NewestFindings(bool with_closed, const std::string& before,
                                          int64_t limit);
  std::optional<StoredFinding> FindFinding(const std::string& id);
  void SaveFinding(const StoredFinding& stored);

  // baselines.cc
  // Gives it its id.
  void AddApproval(v1::Approval& approval);
  void AddBaseline(int64_t approval, const v1::Baseline& baseline);
  // Those that hold for the next run, less any that have been refuted.
  v1::BaselineList Baselines();
  void UndoApproval(const v1::Approval& approval);
  v1::ApprovalList Approvals();

  // uploads.cc
  std::optional<StoredUpload> FindUpload(const Digest& hash);
  void AddChunk(const v1::Chunk& chunk);
  void MarkOffered(const Digest& hash, Time now);
  // The one that starts there; empty if none does.
  std::string ReadChunk(const Digest& hash, int64_t offset);
  void RemoveUpload(const Digest& hash);

  // history.cc. The lists are of runs that have ended, the newest first.
  void SaveCaseRun(const Digest& case_id, const v1::CaseRun& summary);
  void SaveDeviceRun(int64_t device, v1::DeviceRun summary);
  std::vector<v1::CaseRun> CaseRuns(const Digest& case_id, RunRange range);
  std::vector<v1::DeviceRun> DeviceRuns(int64_t device, RunRange range);
  // Those before `before` and since that time in which it gave results, which are still there.
  std::vector<int64_t> RecentRuns(int64_t device, int64_t before, Time since, Time until);
  // In its last run with a result before this one.
  std::optional<v1::Environment> EnvironmentBefore(int64_t device, int64_t run);

  // events.cc. A webhook is known by the hash of its URL.
  void AddEvent(const v1::Event& event, Time now);
  // Forgets all others. One that is new starts after the events so far.
  void SetWebhooks(const std::vector<Digest>& webhooks);
  // The oldest that it has not taken, with its number.
  std::optional<std::pair<int64_t, v1::Event>> NextEvent(const Digest& webhook);
  void MarkDelivered(const Digest& webhook, int64_t event);
  // Over all webhooks.
  int64_t CountUndelivered();

  // retention.cc
  // The oldest run that ended before that time and is no evidence for a finding or a baseline. The
  // newest `spared` of each suite are passed over.
  std::optional<int64_t> FindRunToPrune(Time ended_before, int64_t spared);
  // Removes about so many of its tasks, with their results. Returns whether any may be left.
  bool PruneRun(int64_t run, int64_t tasks);
  // Removes the transcripts that no run needs, and such uploads and events from before that time.
  void PruneUnused(Time before);

  // evidence.cc
  Evidence LoadEvidence(int64_t run, Time now);
  std::optional<v1::Transcript> FindTranscript(const Digest& digest);
  // Each device with the environment of its last result in the run.
  std::vector<StoredDevice> Roster(int64_t run);

 private:
  // Reads the columns id, hello, connected, last_seen, state, paused, last_tested, may_return
  // and expired.
  static StoredDevice ReadDevice(Row row);
  v1::Hello WithFreeName(v1::Hello hello);
  bool ReplacePartial(int64_t task, const v1::Result& result, Time now);
  int64_t EnvironmentId(const v1::Environment& environment);
  void LoadAttempts(const std::map<int64_t, Witness*>& by_device, Evidence& evidence);
  void AddUse(const Digest& hash, int64_t run);
  void CountTasks(int64_t run, int64_t added, int64_t finished);

  Database database_;
};

google::protobuf::Timestamp ToTimestamp(Time time);
Time ToTime(const google::protobuf::Timestamp& timestamp);

}  // namespace reprofarm
