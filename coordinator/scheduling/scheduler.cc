#include "coordinator/scheduling/scheduler.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/format/quantities.h"
#include "base/log.h"
#include "coordinator/history/conclusion.h"
#include "coordinator/history/finding_history.h"
#include "coordinator/history/finding_requests.h"
#include "coordinator/history/notes.h"
#include "coordinator/history/reports.h"
#include "coordinator/history/retirement.h"
#include "coordinator/scheduling/expectations.h"
#include "coordinator/scheduling/follow_up_tasks.h"
#include "coordinator/scheduling/roster.h"
#include "coordinator/scheduling/tasks.h"
#include "coordinator/scheduling/uploads.h"
#include "proto/cases/case.h"
#include "proto/enum_words.h"
#include "proto/environment.h"
#include "proto/labels.h"
#include "proto/suite_check.h"

namespace reprofarm {
namespace {

constexpr Duration kLookInterval{500};
constexpr Duration kLeastJudgingInterval = std::chrono::seconds(1);

Time AdmitsUntil(const StoredRun& run) {
  return run.submitted + Duration(run.request.suite().open_for_ms());
}

void CheckRequest(const v1::SubmitRunRequest& request) {
  CheckSuite(request.suite());
  CheckName("the submission key", request.submission_key());
  if (request.timeout_ms() <= 0 || Duration(request.timeout_ms()) > std::chrono::days(3650)) {
    throw BadInput("the timeout must be more than zero and at most ten years");
  }
  Duration soaks{};
  for (const v1::SuiteCase& suite_case : request.suite().cases()) {
    soaks += Duration(suite_case.soak_ms() * suite_case.variations_size());
  }
  if (soaks >= Duration(request.timeout_ms())) {
    throw BadInput("the suite soaks each device for ", FormatDuration(soaks),
                   ", so it needs a longer --timeout");
  }
}

bool AskForTheSame(const v1::SubmitRunRequest& first, const v1::SubmitRunRequest& second) {
  return google::protobuf::util::MessageDifferencer::Equals(AsSubmitted(first.suite()),
                                                            AsSubmitted(second.suite())) &&
         std::ranges::equal(first.only(), second.only());
}

// Estimates how long the suite takes on one GPU.
double SecondsOf(const v1::Suite& suite) {
  constexpr double kMultiplyAddsPerSecond = 1e12;
  constexpr double kCommandSeconds = 60;
  double seconds = 0;
  for (const v1::SuiteCase& it : suite.cases()) {
    seconds += (Cost(it) / kMultiplyAddsPerSecond) +
               (static_cast<double>(it.soak_ms() * it.variations_size()) / 1000) +
               (KindOf(it.spec()).IsUsersProgram() ? kCommandSeconds * it.repeats() : 0);
  }
  return seconds;
}

}  // namespace

Scheduler::Scheduler(Store& store, FarmTimes times, Clock clock)
    : store_(store), times_(times), clock_(std::move(clock)) {}

void Scheduler::Reload() {
  open_.clear();
  shortest_first_.clear();
  late_.clear();
  broken_.clear();
  for (const int64_t run : store_.runs().OpenRunIds())
    Guard(run, [&] { Open(store_.runs().LoadRun(run)).watch.AssumeMismatch(); });
  refuted_ = -1;
  TakeNewProofs();
}

Scheduler::OpenRun& Scheduler::Open(StoredRun stored) {
  const int64_t id = stored.id;
  shortest_first_.emplace(SecondsOf(stored.request.suite()), id);
  OpenRun& run = open_[id] = {.stored = std::move(stored)};
  run.early_judgement.Begin(clock_(), kLeastJudgingInterval);
  return run;
}

v1::Run Scheduler::Submit(const v1::SubmitRunRequest& request) {
  CheckRequest(request);
  if (const auto earlier = store_.runs().FindSubmission(request.submission_key())) {
    const v1::Run run = store_.runs().DescribeRun(*earlier);
    if (!run.is_pruned() && !AskForTheSame(store_.runs().LoadRun(*earlier).request, request)) {
      throw BadInput("run ", run.id(),
                     " has that submission key, and another suite or roster; choose a new key");
    }
    return run;
  }
  if (std::ssize(open_) >= kMaxOpenRuns) {
    throw BadInput(kMaxOpenRuns,
                   " runs are in progress, which is the limit; `reprofarm cancel` ends one");
  }
  const Roster roster = ChooseRoster(store_, request, times_.roster_expiry, clock_());
  std::vector<Digest> known_answers;
  for (const v1::SuiteCase& suite_case : request.suite().cases()) {
    const v1::GemmCase& gemm = suite_case.spec().gemm();
    if (!gemm.tensors().empty() && !IsUploaded(store_, gemm.tensors())) {
      throw BadInput(gemm.tensors_name(), " has not been uploaded");
    }
    known_answers.push_back(CommonAnswer(suite_case));
  }
  OpenRun& run = Open(
      store_.runs().AddRun(request, known_answers, roster.is_partial, roster.left_out, clock_()));
  for (const StoredDevice& device : roster.devices) Enlist(run, device);
  LogInfo("run ", run.stored.id, ": \"", request.suite().name(), "\" on ",
          Count(std::ssize(roster.devices), "device"));
  return store_.runs().DescribeRun(run.stored.id);
}

v1::Run Scheduler::Cancel(int64_t run) {
  if (open_.contains(run)) Guard(run, [&] { End(run, v1::RUN_STATE_CANCELLED); });
  GiveUpBrokenRuns();
  return store_.runs().DescribeRun(run);
}

v1::Device Scheduler::ChangeDevice(v1::DeviceChange change) {
  StoredDevice device = store_.devices().GetDevice(change.device());
  if (change.state() == v1::DEVICE_STATE_UNSPECIFIED || !v1::DeviceState_IsValid(change.state())) {
    throw BadInput("this release does not know that state of a device");
  }
  change.set_device(device.hello.name());
  *change.mutable_note() = CheckedNote(change.note(), clock_());
  if (change.state() != v1::DEVICE_STATE_RETIRED)
    RecallRetiredSuspects(store_, CardOf(device.hello));
  if (change.state() == v1::DEVICE_STATE_IN_SERVICE && device.state != change.state())
    ClearForReturn(store_, device, change);
  store_.devices().ChangeDevice(device.id, change);
  ClearRetiredSuspects(store_, clock_());
  device.state = change.state();
  for (auto& [id, run] : open_) {
    if (!MayWork(run.stored, device)) store_.tasks().WithdrawTasks(id, device.id);
    run.NoteChange();
  }
  if (device.connected) Admit(device);
  LogInfo(change.device(), " is ", Word(change.state()), ", by ", change.note().by(), ": ",
          change.note().reason());
  return DescribeDevice(device, clock_());
}

void Scheduler::Enlist(OpenRun& run, const StoredDevice& device) {
  store_.tasks().Enlist(run.stored, device, CasesFor(run.stored.request.suite(), device.hello));
  has_new_tasks_ = true;
  run.NoteChange();
}

// Which devices are available decides which reruns can be made, and whose earlier results stand in.
void Scheduler::NoteAvailability() {
  for (auto& [id, run] : open_) {
    run.look.End();
    const bool depends = run.interim && (!run.interim->follow_ups.empty() ||
                                         run.stored.request.suite().require().within_ms() > 0);
    if (depends) run.interim.reset();
  }
}

void Scheduler::Admit(const StoredDevice& device) {
  for (auto& [id, run] : open_) {
    if (!MayWork(run.stored, device)) continue;
    if (store_.tasks().IsOnRoster(id, device.id) ||
        (Selects(run.stored.request.suite(), device.hello.labels()) && IsAdmitting(run))) {
      Enlist(run, device);
    }
  }
}

bool Scheduler::IsAdmitting(OpenRun& run) {
  if (!run.stored.request.only().empty()) return false;
  if (clock_() < AdmitsUntil(run.stored)) return true;
  if (run.interim || !run.admission.Lasts(clock_())) {
    Guard(run.stored.id, [&] {
      run.admits = !JudgeSoFar(run).meets_requirements || !JudgeSoFar(run).has_two_witnesses;
    });
    run.admission.Begin(clock_(), 5 * JudgingTime(run.stored.id));
  }
  return run.admits;
}

std::optional<v1::Task> Scheduler::LeaseTask(int64_t device) {
  for (const auto& [seconds, run] : shortest_first_) {
    if (const std::optional<StoredTask> task = store_.tasks().LeaseNextTask(run, device)) {
      return DescribeTask(store_, open_.at(run).stored, *task);
    }
  }
  return std::nullopt;
}

bool Scheduler::IsWanted(const v1::Lease& lease) const {
  const auto is_its_run = [&](const auto& entry) {
    return entry.second.stored.lease_key == lease.run_key();
  };
  return std::ranges::any_of(open_, is_its_run) && !store_.tasks().IsWithdrawn(lease.task());
}

// A device's results may turn out to differ when its peers have theirs. It is kept waiting for that
// no longer than a lease, since on a large fleet some peer is always at work.
bool Scheduler::MayFollowUp(int64_t device, Duration idle) const {
  return std::ranges::any_of(open_, [&](const auto& entry) {
    const auto& [id, run] = entry;
    return !run.is_settled && store_.tasks().IsOnRoster(id, device) &&
           (idle < times_.lease || store_.tasks().IsInOpenDiagnosis(id, device));
  });
}

v1::Chunk Scheduler::Fetch(int64_t device, const v1::Fetch& fetch) {
  const std::optional<StoredTask> task = store_.tasks().FindLeasedTask(fetch.lease(), device);
  if (!task || !open_.contains(task->run)) return {};
  const v1::Suite& suite = open_.at(task->run).stored.request.suite();
  return GiveChunk(store_, suite.cases(task->case_index).spec().gemm().tensors(), fetch.offset());
}

std::string Scheduler::Record(int64_t device, v1::Result result) {
  const std::optional<StoredTask> task = store_.tasks().FindLeasedTask(result.lease(), device);
  if (!task) return "this device was never granted that lease";
  const auto open = open_.find(task->run);
  const v1::Suite& suite =
      open == open_.end() ? OpenLate(task->run).suite : open->second.stored.request.suite();
  const Progression progression =
      TakeResult(store_, suite.cases(task->case_index), *task, result, clock_());
  if (open == open_.end() || progression == Progression::kResent) return "";
  OpenRun& run = open->second;
  run.NoteChange();
  run.watch.See(store_, suite.cases(task->case_index), *task, result);
  if (task->IsProbe() && progression == Progression::kOver) {
    Guard(task->run, [&] { ContinueWithProbe(store_, run.stored, *task, result.outcome()); });
    TakeNewProofs();
    has_new_tasks_ = true;
  }
  return "";
}

void Scheduler::NoteChangeInAll() {
  for (auto& [id, run] : open_) run.NoteChange();
}

void Scheduler::TakeNewProofs() {
  const int64_t refuted = store_.findings().CountRefuted();
  if (std::exchange(refuted_, refuted) == refuted) return;
  for (const int64_t run : store_.runs().RunsWithLateResults()) Guard(run, [&] { OpenLate(run); });
  for (auto& [id, run] : open_) run.watch.AssumeMismatch();
  NoteChangeInAll();
}

void Scheduler::Guard(int64_t run, const std::function<void()>& work) {
  if (broken_.contains(run)) return;
  try {
    store_.AllOrNothing(work);
  } catch (const DatabaseFailure&) {
    throw;
  } catch (const std::exception& failure) {
    broken_[run] = failure.what();
  }
}

void Scheduler::GiveUpBrokenRuns() {
  for (const auto& [run, reason] : std::exchange(broken_, {})) {
    LogWarning("run ", run, " cannot be judged, and is no pass: ", reason);
    GiveUp(store_, run, reason, clock_());
    Forget(run);
  }
}

Scheduler::LateRun& Scheduler::OpenLate(int64_t run) {
  if (late_.contains(run)) return late_.at(run);
  store_.runs().MarkLateResults(run, true);
  LateRun late{.suite = store_.runs().LoadRun(run).request.suite()};
  late.gathering.Begin(clock_(), 5 * JudgingTime(run));
  return late_[run] = std::move(late);
}

void Scheduler::Advance() {
  // Only one ended run is judged again at a time, as a new proof may affect many at once.
  const auto late = std::ranges::find_if(
      late_, [&](const auto& entry) { return !entry.second.gathering.Lasts(clock_()); });
  if (late != late_.end()) {
    const int64_t run = late->first;
    late_.erase(late);
    Guard(run, [&] { JudgeAgain(store_, run, clock_()); });
    NoteChangeInAll();
  }
  std::vector<int64_t> due;
  for (const auto& [id, run] : open_) {
    if (!run.look.Lasts(clock_())) due.push_back(id);
  }
  for (const int64_t id : due) {
    Guard(id, [&] {
      OpenRun& run = open_.at(id);
      const std::optional<std::string> reason = WaitingFor(run);
      // Judging an earlier run again may prove a card faulty, which is then no witness in this one.
      if (!reason && late_.empty()) return End(id, v1::RUN_STATE_FINISHED);
      store_.runs().SetWaitingFor(id, reason.value_or("earlier runs to be judged again"));
      run.look.Begin(clock_(), kLookInterval);
    });
  }
  GiveUpBrokenRuns();
}

Scheduler::Interim& Scheduler::JudgeSoFar(OpenRun& run) {
  if (run.interim) return *run.interim;
  Judgement judgement = Judge(GatherEvidence(store_, run.stored.id, clock_()));
  v1::Totals totals = TotalsOf(judgement.report);
  *totals.mutable_confirmed() = store_.runs().DescribeRun(run.stored.id).totals().confirmed();
  store_.runs().SetTotals(run.stored.id, totals);
  std::vector<StoredFinding> findings;
  for (v1::Finding& finding : *judgement.report.mutable_findings()) {
    CompareOutputs(store_, finding);
    findings.push_back(WithDiagnosis(finding, judgement));
  }
  return run.interim.emplace(
      Interim{.meets_requirements = judgement.meets_requirements,
              .has_two_witnesses = judgement.has_two_witnesses,
              .has_shortfalls = !judgement.report.coverage().shortfalls().empty(),
              .fails = judgement.report.verdict() == v1::VERDICT_FAIL,
              .follow_ups = std::move(judgement.follow_ups),
              .findings = std::move(findings)});
}

// This is zero for a small run.
Duration Scheduler::JudgingTime(int64_t run) {
  constexpr int64_t kTasksPerMillisecond = 100;
  return Duration(store_.runs().DescribeRun(run).tasks() / kTasksPerMillisecond);
}

bool Scheduler::HasBusyDevice(OpenRun& run) {
  const Time left_after = clock_() - times_.lease;
  std::optional<int64_t> busy =
      store_.tasks().FindBusyDevice(run.stored.id, run.busy_device, left_after);
  if (!busy && run.busy_device != 0)
    busy = store_.tasks().FindBusyDevice(run.stored.id, 0, left_after);
  run.busy_device = busy.value_or(0);
  return busy.has_value();
}

bool Scheduler::PlanFollowUp(OpenRun& run) {
  const bool is_new = ScheduleFollowUps(store_, run.stored, JudgeSoFar(run).follow_ups);
  if (!is_new) return false;
  run.NoteChange();
  has_new_tasks_ = true;
  TakeNewProofs();
  return true;
}

void Scheduler::JudgeEarly(OpenRun& run) {
  if (!run.watch.has_mismatch() || !run.has_news || run.early_judgement.Lasts(clock_())) return;
  const int64_t id = run.stored.id;
  run.has_news = false;
  run.early_judgement.Begin(clock_(), std::max(kLeastJudgingInterval, 10 * JudgingTime(id)));
  run.interim.reset();
  const std::vector<StoredFinding> findings = JudgeSoFar(run).findings;
  PlanFollowUp(run);
  AnnounceSoFar(store_, id, findings, /*is_settled=*/false, clock_());
}

std::optional<std::string> Scheduler::WaitingFor(OpenRun& run) {
  const Time now = clock_();
  if (now >= run.stored.Deadline()) return std::nullopt;
  run.is_settled = false;
  if (HasBusyDevice(run)) {
    JudgeEarly(run);
    return "";
  }
  if (store_.tasks().WithdrawTasksOfDeparted(run.stored.id, now - times_.lease))
    run.interim.reset();
  if (PlanFollowUp(run)) return "";
  run.is_settled = true;
  std::optional<std::string> awaited = WhoIsAwaited(run);
  Interim& interim = JudgeSoFar(run);
  if (awaited && !std::exchange(interim.is_announced, true))
    AnnounceSoFar(store_, run.stored.id, interim.findings, /*is_settled=*/true, now);
  return awaited;
}

std::optional<std::string> Scheduler::WhoIsAwaited(OpenRun& run) {
  const Time now = clock_();
  const bool can_grow = run.stored.request.only().empty();
  if (can_grow && now < AdmitsUntil(run.stored)) return "more agents, while open_for lasts";
  const Interim& interim = JudgeSoFar(run);
  if (!interim.has_shortfalls) return std::nullopt;
  const Stragglers stragglers = store_.tasks().FindStragglers(run.stored.id);
  if (!stragglers.absent.empty()) return Cat(ListSome(stragglers.absent), " to connect");
  if (!stragglers.paused.empty()) return Cat(ListSome(stragglers.paused), " to be free");
  if (can_grow && !interim.meets_requirements) return "agents that meet [require]";
  if (can_grow && !interim.has_two_witnesses && !interim.fails &&
      now < run.stored.submitted + times_.witness_wait) {
    return "another agent, as each case needs two witnesses";
  }
  return std::nullopt;
}

void Scheduler::End(int64_t run, v1::RunState state) {
  store_.runs().EndRun(run, state, clock_());
  const v1::Verdict verdict = Conclude(store_, run, clock_());
  Forget(run);
  LogInfo("run ", run, ' ', Word(state), ": ", Word(verdict));
}

void Scheduler::Forget(int64_t run) {
  open_.erase(run);
  late_.erase(run);
  std::erase_if(shortest_first_, [&](const auto& entry) { return entry.second == run; });
}

}  // namespace reprofarm
