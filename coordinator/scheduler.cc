#include "coordinator/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "coordinator/investigator.h"
#include "coordinator/known_answers.h"
#include "coordinator/ledger.h"
#include "coordinator/notes.h"
#include "coordinator/outcomes.h"
#include "coordinator/reports.h"
#include "coordinator/uploads.h"
#include "coordinator/verdict/timing.h"
#include "proto/case.h"
#include "proto/json.h"

namespace reprofarm {
namespace {

bool Selects(const v1::Suite& suite, const v1::Hello& hello) {
  return std::ranges::all_of(suite.select(), [&](const auto& label) {
    return hello.labels().contains(label.first) && hello.labels().at(label.first) == label.second;
  });
}

// A quarantined device works only where it is named.
bool MayWork(const StoredRun& run, const StoredDevice& device) {
  return device.state == v1::DEVICE_STATE_IN_SERVICE ||
         (device.CanWork() && !run.request.only().empty());
}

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

}  // namespace

Scheduler::Scheduler(Store& store, FarmTimes times, Clock clock)
    : store_(store), times_(times), clock_(std::move(clock)) {}

void Scheduler::Reload() {
  open_.clear();
  for (const int64_t run : store_.OpenRunIds()) open_[run] = {.stored = store_.LoadRun(run)};
}

v1::Run Scheduler::Submit(const v1::SubmitRunRequest& request) {
  CheckRequest(request);
  if (const auto earlier = store_.FindSubmission(request.submission_key())) {
    return store_.DescribeRun(*earlier);
  }
  const std::vector<StoredDevice> roster = ChooseRoster(request);
  std::vector<Digest> known_answers;
  for (const v1::SuiteCase& suite_case : request.suite().cases()) {
    const v1::GemmCase& gemm = suite_case.spec().gemm();
    if (!gemm.tensors().empty() && !IsUploaded(store_, gemm.tensors())) {
      throw BadInput(gemm.tensors_name(), " has not been uploaded");
    }
    known_answers.push_back(KnownAnswer(CaseId(suite_case.spec())));
  }
  const StoredRun stored = store_.AddRun(request, known_answers, clock_());
  OpenRun& run = open_[stored.id] = {.stored = stored};
  for (const StoredDevice& device : roster) Enlist(run, device);
  LogInfo("run ", stored.id, ": \"", request.suite().name(), "\" on ",
          Count(std::ssize(roster), "device"));
  return store_.DescribeRun(stored.id);
}

v1::Run Scheduler::Cancel(int64_t run) {
  if (open_.contains(run)) End(run, v1::RUN_STATE_CANCELLED);
  return store_.DescribeRun(run);
}

std::vector<StoredDevice> Scheduler::ChooseRoster(const v1::SubmitRunRequest& request) {
  std::vector<StoredDevice> roster;
  for (const std::string& name : request.only()) {
    const StoredDevice& device = roster.emplace_back(store_.FindDevice(name));
    if (device.CanWork()) continue;
    throw BadInput(name, " is ", Word(device.state),
                   "; quarantine or return it with `reprofarm device`");
  }
  if (!roster.empty()) return roster;
  roster = store_.Devices();
  std::erase_if(roster, [&](const StoredDevice& device) {
    const bool is_around = device.connected || (!device.hello.once() &&
                                                clock_() - device.last_seen < times_.roster_expiry);
    return device.state != v1::DEVICE_STATE_IN_SERVICE || !is_around ||
           !Selects(request.suite(), device.hello);
  });
  return roster;
}

v1::Device Scheduler::ChangeDevice(v1::DeviceChange change) {
  StoredDevice device = store_.FindDevice(change.device());
  if (change.state() == v1::DEVICE_STATE_UNSPECIFIED || !v1::DeviceState_IsValid(change.state())) {
    throw BadInput("this release does not know that state of a device");
  }
  change.set_device(device.hello.name());
  *change.mutable_note() = Stamped(change.note(), clock_());
  store_.ChangeDevice(device.id, change);
  device.state = change.state();
  for (auto& [id, run] : open_) {
    if (!MayWork(run.stored, device)) store_.WithdrawTasks(id, device.id);
    run.judgement.reset();
  }
  if (device.connected) Admit(device);
  LogInfo(change.device(), " is ", Word(change.state()), ", by ", change.note().by(), ": ",
          change.note().reason());
  return DescribeDevice(device, clock_());
}

void Scheduler::Enlist(OpenRun& run, const StoredDevice& device) {
  const v1::Suite& suite = run.stored.request.suite();
  const double cap = device.hello.cost_cap();
  std::vector<int> cases;
  for (int index = 0; index < suite.cases_size(); ++index) {
    const v1::SuiteCase& suite_case = suite.cases(index);
    if (!ExistsOn(suite_case.spec(), device.hello.environment().architecture())) continue;
    if (!(cap > 0) || Cost(suite_case) <= cap) cases.push_back(index);
  }
  store_.Enlist(run.stored, device, cases);
  has_new_tasks_ = true;
  run.judgement.reset();
}

void Scheduler::NoteAbsence() {
  for (auto& [id, run] : open_) {
    if (run.judgement && !run.judgement->leads.empty()) run.judgement.reset();
  }
}

void Scheduler::Admit(const StoredDevice& device) {
  for (auto& [id, run] : open_) {
    if (!MayWork(run.stored, device)) continue;
    if (store_.IsOnRoster(id, device.id) ||
        (Selects(run.stored.request.suite(), device.hello) && IsAdmitting(run))) {
      Enlist(run, device);
    }
  }
}

bool Scheduler::IsAdmitting(OpenRun& run) {
  if (!run.stored.request.only().empty()) return false;
  if (clock_() < AdmitsUntil(run.stored)) return true;
  return !JudgeSoFar(run).meets_requirements || !JudgeSoFar(run).has_two_witnesses;
}

std::optional<v1::Task> Scheduler::LeaseTask(int64_t device) {
  const std::optional<StoredTask> leased = store_.LeaseNextTask(device);
  if (!leased) return std::nullopt;
  const StoredRun& run = open_.at(leased->run).stored;
  const v1::SuiteCase& suite_case = run.request.suite().cases(leased->case_index);
  v1::Task task;
  task.mutable_lease()->set_run_key(run.lease_key);
  task.mutable_lease()->set_task(leased->id);
  task.mutable_lease()->set_attempt(leased->leases);
  *task.mutable_spec() = suite_case.spec();
  *task.mutable_variation() = suite_case.variations(leased->variation_index);
  task.set_repeats(leased->IsConfirmation() ? kConfirmations : suite_case.repeats());
  if (leased->round == 0) task.set_soak_ms(suite_case.soak_ms());
  if (const auto probe = leased->IsProbe() ? store_.FindProbe(leased->id) : std::nullopt) {
    *task.mutable_probe() = probe->probe;
    task.set_repeats(1);
  }
  return task;
}

bool Scheduler::IsWanted(const v1::Lease& lease) const {
  const auto is_its_run = [&](const auto& entry) {
    return entry.second.stored.lease_key == lease.run_key();
  };
  return std::ranges::any_of(open_, is_its_run) && !store_.IsWithdrawn(lease.task());
}

v1::Chunk Scheduler::Fetch(int64_t device, const v1::Fetch& fetch) {
  const std::optional<StoredTask> task = store_.FindLeasedTask(fetch.lease(), device);
  if (!task || !open_.contains(task->run)) return {};
  const v1::Suite& suite = open_.at(task->run).stored.request.suite();
  return GiveChunk(store_, suite.cases(task->case_index).spec().gemm().tensors(), fetch.offset());
}

std::string Scheduler::Record(int64_t device, v1::Result result) {
  const std::optional<StoredTask> task = store_.FindLeasedTask(result.lease(), device);
  if (!task) return "this device was never granted that lease";
  Sanitize(*result.mutable_outcome(), task->IsProbe());
  if (!store_.AddResult(*task, result, clock_())) return "";

  const v1::Outcome& outcome = result.outcome();
  const bool has_failed = outcome.problem().kind() == v1::PROBLEM_KIND_FAILED;
  const bool is_last = !has_failed || task->failures + 1 >= kMaxFailures;
  if (has_failed) store_.CountFailure(*task);
  if (is_last) store_.FinishTask(*task);
  const auto open = open_.find(task->run);
  if (open == open_.end()) {
    // A result that comes after the end cannot make its run pass, but it can make it fail.
    const Judgement judgement = BuildReport(store_, task->run, clock_());
    if (judgement.report.verdict() == v1::VERDICT_FAIL) Conclude(task->run, judgement);
    return "";
  }

  OpenRun& run = open->second;
  run.judgement.reset();
  if (task->IsProbe() && is_last) {
    ContinueWithProbe(store_, run.stored, *task, outcome);
    has_new_tasks_ = true;
  }
  const std::optional<double> microseconds = ComparableMicroseconds(outcome);
  if (microseconds && task->variation_index == 0) {
    const v1::Variation& variation =
        run.stored.request.suite().cases(task->case_index).variations(0);
    store_.AddTiming(*task, VariationName(variation) + TimingLimits(outcome), *microseconds);
  }
  return "";
}

void Scheduler::Advance() {
  std::vector<int64_t> over;
  for (auto& [id, run] : open_) {
    if (const std::optional<std::string> reason = WaitingFor(run)) {
      store_.SetWaitingFor(id, *reason);
    } else {
      over.push_back(id);
    }
  }
  for (const int64_t run : over) End(run, v1::RUN_STATE_FINISHED);
}

const Judgement& Scheduler::JudgeSoFar(OpenRun& run) {
  if (!run.judgement) run.judgement = Judge(store_.LoadEvidence(run.stored.id, clock_()));
  return *run.judgement;
}

std::optional<std::string> Scheduler::WaitingFor(OpenRun& run) {
  const Time now = clock_();
  if (now >= run.stored.Deadline()) return std::nullopt;
  PendingWork pending = store_.FindPendingWork(run.stored.id, now - times_.lease);
  if (pending.on_connected_devices) return "";
  if (store_.WithdrawTasksOfDeparted(run.stored.id, now - times_.lease)) {
    run.judgement.reset();
    pending = store_.FindPendingWork(run.stored.id, now - times_.lease);
  }

  if (PursueLeads(store_, run.stored, JudgeSoFar(run).leads)) {
    run.judgement.reset();
    has_new_tasks_ = true;
    return "";
  }

  const bool can_grow = run.stored.request.only().empty();
  if (can_grow && now < AdmitsUntil(run.stored)) return "more agents, while open_for lasts";
  const Judgement& judgement = JudgeSoFar(run);
  if (judgement.report.coverage().shortfalls().empty()) return std::nullopt;
  if (!pending.absent_devices.empty()) return Cat(ListSome(pending.absent_devices), " to connect");
  if (!pending.paused_devices.empty()) return Cat(ListSome(pending.paused_devices), " to be free");
  if (can_grow && !judgement.meets_requirements) return "agents that meet [require]";
  if (can_grow && !judgement.has_two_witnesses && judgement.report.verdict() != v1::VERDICT_FAIL &&
      now < run.stored.submitted + times_.witness_wait) {
    return "another agent, as each case needs two witnesses";
  }
  return std::nullopt;
}

void Scheduler::End(int64_t run, v1::RunState state) {
  store_.EndRun(run, state, clock_());
  const Judgement judgement = BuildReport(store_, run, clock_());
  Conclude(run, judgement);
  open_.erase(run);
  LogInfo("run ", run, ' ', Word(state), ": ", Word(judgement.report.verdict()));
}

void Scheduler::Conclude(int64_t run, const Judgement& judgement) {
  store_.SaveReport(run, judgement.report);
  UpdateLedger(store_, run, judgement, clock_());
}

}  // namespace reprofarm
