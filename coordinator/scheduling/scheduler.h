// Takes runs from submission to verdict: who joins, what each device does next, and when a run
// ends. It is used inside the writer's transactions. A run that cannot be judged ends, and spoils
// no other.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "coordinator/scheduling/mismatch_watch.h"
#include "coordinator/store/store.h"
#include "coordinator/verdict/judge.h"

namespace reprofarm {

inline constexpr int64_t kMaxOpenRuns = 256;

struct FarmTimes {
  // An agent that is silent for this long loses its stream and its lease.
  Duration lease = std::chrono::seconds(30);
  // A device that has been gone for this long is left off new rosters.
  Duration roster_expiry = std::chrono::days(7);
  // How long after its submission a run that lacks witnesses waits for agents that are starting.
  Duration witness_wait = std::chrono::seconds(15);
  // How long a run's single results are kept.
  Duration keep = std::chrono::days(90);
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
  // Call it when a device has left, paused or resumed.
  void NoteAvailability();
  // Whether tasks were added since the last call.
  bool TakeNewTasks() { return std::exchange(has_new_tasks_, false); }
  // Leases a task from the shortest run that has one for the device.
  std::optional<v1::Task> LeaseTask(int64_t device);
  bool IsWanted(const v1::Lease& lease) const;
  // Whether a run may still ask a rerun or a probe of a device that has been idle for so long.
  bool MayFollowUp(int64_t device, Duration idle) const;

  // A chunk of the file that the lease's case names.
  v1::Chunk Fetch(int64_t device, const v1::Fetch& fetch);
  // Stores a result, once. Returns why it was refused, or nothing.
  std::string Record(int64_t device, v1::Result result);

  // Follows up and announces findings, ends the runs that have nothing left to wait for, and takes
  // in late results.
  void Advance();

 private:
  // What the scheduler keeps of an open run's latest Judgement.
  struct Interim {
    bool meets_requirements = false;
    bool has_two_witnesses = false;
    bool has_shortfalls = false;
    bool fails = false;
    std::vector<FollowUp> follow_ups;
    std::vector<StoredFinding> findings;
    bool is_announced = false;  // Whether its findings were announced with the run settled.
  };

  struct OpenRun {
    StoredRun stored;
    std::optional<Interim> interim;  // None once the evidence has changed.
    Cooldown look;                   // While it lasts, Advance skips the run.
    int64_t busy_device = 0;         // The last device found with tasks left.
    bool admits = false;
    Cooldown admission;  // While it lasts, `admits` need not be worked out again.
    MismatchWatch watch;
    Cooldown early_judgement;  // While it lasts, JudgeEarly skips the run.
    bool has_news = false;     // Whether it changed since its last early judgement.
    bool is_settled = false;   // No connected device has a task, and no follow-up is left.

    void NoteChange() {
      interim.reset();
      look.End();
      has_news = true;
      is_settled = false;
    }
  };

  struct LateRun {
    v1::Suite suite;
    Cooldown gathering;
  };

  OpenRun& Open(StoredRun stored);
  void Enlist(OpenRun& run, const StoredDevice& device);
  bool IsAdmitting(OpenRun& run);
  Interim& JudgeSoFar(OpenRun& run);
  // What a judgement of the run may take, with a good margin. Judging it no more often than this
  // leaves the writer free.
  Duration JudgingTime(int64_t run);
  LateRun& OpenLate(int64_t run);
  bool HasBusyDevice(OpenRun& run);
  // Returns whether there was anything new to do.
  bool PlanFollowUp(OpenRun& run);
  void JudgeEarly(OpenRun& run);
  // Marks all open runs as changed, since new findings or proofs may bear on any of them.
  void NoteChangeInAll();
  void TakeNewProofs();
  // If `work` throws, takes back what it wrote, and marks the run to be given up.
  void Guard(int64_t run, const std::function<void()>& work);
  void GiveUpBrokenRuns();
  void Forget(int64_t run);
  // Says what the run waits for. It returns nothing if the run can end, and "" while devices work.
  std::optional<std::string> WaitingFor(OpenRun& run);
  // The same, for a run that is settled.
  std::optional<std::string> WhoIsAwaited(OpenRun& run);
  void End(int64_t run, v1::RunState state);

  Store& store_;
  FarmTimes times_;
  Clock clock_;
  std::map<int64_t, OpenRun> open_;
  std::multimap<double, int64_t> shortest_first_;  // The same runs, by their estimated seconds.
  std::map<int64_t, LateRun> late_;
  std::map<int64_t, std::string> broken_;  // The runs that cannot be judged, each with the reason.
  int64_t refuted_ = 0;                    // How many answers were refuted at the last check.
  bool has_new_tasks_ = false;
};

}  // namespace reprofarm
