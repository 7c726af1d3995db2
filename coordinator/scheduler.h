// Runs from submission to verdict: who is on the roster, what each device does next, and when a run
// ends. It is used inside the writer's transactions, and throws an Error only before it writes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "coordinator/store/store.h"
#include "coordinator/verdict/judge.h"

namespace reprofarm {

struct FarmTimes {
  // An agent that is silent for this long loses its stream and its lease.
  Duration lease = std::chrono::seconds(30);
  // A device that has been gone for this long is left off new rosters.
  Duration roster_expiry = std::chrono::days(7);
  // How long after its submission a run that lacks witnesses waits for agents that are starting.
  Duration witness_wait = std::chrono::seconds(15);
};

class Scheduler {
 public:
  Scheduler(Store& store, FarmTimes times, Clock clock);

  // Reads the open runs, at the start and after a rollback.
  void Reload();

  v1::Run Submit(const v1::SubmitRunRequest& request);
  v1::Run Cancel(int64_t run);
  // A device that leaves service loses its tasks, the one in hand too.
  v1::Device ChangeDevice(v1::DeviceChange change);

  // Puts a device that has just connected on the rosters that are open to it.
  void Admit(const StoredDevice& device);
  // Tells it that a device has left, which can then be given no rerun.
  void NoteAbsence();
  // Whether tasks were added since the last call.
  bool TakeNewTasks() { return std::exchange(has_new_tasks_, false); }
  std::optional<v1::Task> LeaseTask(int64_t device);
  bool IsWanted(const v1::Lease& lease) const;
  // A chunk of the file that the lease's case names.
  v1::Chunk Fetch(int64_t device, const v1::Fetch& fetch);
  // Stores a result, once. Returns why it was refused, or nothing.
  std::string Record(int64_t device, v1::Result result);

  // Ends the runs that have nothing left to wait for.
  void Advance();

 private:
  struct OpenRun {
    StoredRun stored;
    std::optional<Judgement> judgement;  // Of the evidence so far, if it has been needed.
  };

  std::vector<StoredDevice> ChooseRoster(const v1::SubmitRunRequest& request);
  void Enlist(OpenRun& run, const StoredDevice& device);
  bool IsAdmitting(OpenRun& run);
  const Judgement& JudgeSoFar(OpenRun& run);
  // None if the run can end; empty while connected devices are at work.
  std::optional<std::string> WaitingFor(OpenRun& run);
  void End(int64_t run, v1::RunState state);
  void Conclude(int64_t run, const Judgement& judgement);

  Store& store_;
  FarmTimes times_;
  Clock clock_;
  std::map<int64_t, OpenRun> open_;
  bool has_new_tasks_ = false;
};

}  // namespace reprofarm
