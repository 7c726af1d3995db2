#include "coordinator/scheduler.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "coordinator/known_answers.h"
#include "coordinator/reports.h"
#include "coordinator/verdict/drift.h"
#include "proto/case.h"
#include "proto/json.h"

namespace reprofarm {
namespace {

constexpr size_t kMaxReasonBytes = 1000;
// More launches than the longest soak makes, and few enough to add up.
constexpr int64_t kMaxCount = int64_t{1} << 46;

bool Selects(const v1::Suite& suite, const v1::Hello& hello) {
  return std::ranges::all_of(suite.select(), [&](const auto& label) {
    return hello.labels().contains(label.first) && hello.labels().at(label.first) == label.second;
  });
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

// An outcome that could pass for evidence without being any is stored as a failure.
void Sanitize(v1::Outcome& outcome) {
  const auto is_digest = [](const v1::DigestCount& entry) {
    return entry.digest().size() == kDigestBytes && entry.count() > 0 && entry.count() <= kMaxCount;
  };
  const bool is_sound = outcome.digests().empty()
                            ? outcome.has_problem()
                            : std::ranges::all_of(outcome.digests(), is_digest) &&
                                  outcome.input_digest().size() == kDigestBytes;
  const v1::SelfChecks& checks = outcome.self_checks();
  if (!is_sound || checks.failures() < 0 || checks.failures() > checks.launches() ||
      checks.launches() > kMaxCount) {
    outcome.Clear();
    outcome.mutable_problem()->set_kind(v1::PROBLEM_KIND_FAILED);
    outcome.mutable_problem()->set_reason("the agent sent a malformed result");
  }
  if (outcome.has_problem()) {
    const std::string& reason = outcome.problem().reason();
    outcome.mutable_problem()->set_reason(reason.empty() ? "no reason given"
                                                         : Printable(reason, kMaxReasonBytes));
  }
  outcome.set_library(Printable(outcome.library(), kMaxReasonBytes));
  // One transcript serves for every result with its digest, so no agent's word is taken for it.
  if (outcome.digests().empty() ||
      !IsTranscriptOf(outcome.transcript(), outcome.digests(0).digest())) {
    outcome.clear_transcript();
  }
  const v1::Timing& timing = outcome.timing();
  if (!std::isfinite(timing.warm_up_microseconds() + timing.median_microseconds() +
                     timing.least_microseconds() + timing.most_microseconds())) {
    outcome.clear_timing();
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
  std::vector<StoredDevice> devices = store_.Devices();
  if (request.only().empty()) {
    std::erase_if(devices, [&](const StoredDevice& device) {
      const bool is_in_service =
          device.connected ||
          (!device.hello.once() && clock_() - device.last_seen < times_.roster_expiry);
      return !is_in_service || !Selects(request.suite(), device.hello);
    });
    return devices;
  }
  std::vector<StoredDevice> roster;
  for (const std::string& name : request.only()) {
    const auto device = std::ranges::find_if(devices, [&](const StoredDevice& candidate) {
      return candidate.hello.name() == name || candidate.hello.device_id() == name;
    });
    if (device == devices.end()) {
      throw Error(ErrorKind::kNotFound, "there is no device \"", name,
                  "\"; `reprofarm devices` lists them");
    }
    roster.push_back(*device);
  }
  return roster;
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
  run.judgement.reset();
}

void Scheduler::Admit(const StoredDevice& device) {
  for (auto& [id, run] : open_) {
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
  task.set_repeats(suite_case.repeats());
  task.set_soak_ms(suite_case.soak_ms());
  return task;
}

bool Scheduler::IsWanted(const v1::Lease& lease) const {
  return std::ranges::any_of(
      open_, [&](const auto& entry) { return entry.second.stored.lease_key == lease.run_key(); });
}

std::string Scheduler::Record(int64_t device, v1::Result result) {
  const std::optional<StoredTask> task = store_.FindLeasedTask(result.lease(), device);
  if (!task) return "this device was never granted that lease";
  Sanitize(*result.mutable_outcome());
  const bool has_failed = result.outcome().problem().kind() == v1::PROBLEM_KIND_FAILED;
  if (!store_.AddResult(std::move(result), clock_())) return "";

  if (has_failed) store_.CountFailure(*task);
  if (!has_failed || task->failures + 1 >= kMaxFailures) store_.FinishTask(*task);
  if (const auto run = open_.find(task->run); run != open_.end()) {
    run->second.judgement.reset();
    return "";
  }
  // A result that comes after the end cannot make its run pass, but it can make it fail.
  const v1::Report report = BuildReport(store_, task->run, clock_());
  if (report.verdict() == v1::VERDICT_FAIL) store_.SaveReport(task->run, report);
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
  if (!run.judgement) run.judgement = Judge(store_.LoadEvidence(run.stored.id));
  return *run.judgement;
}

std::optional<std::string> Scheduler::WaitingFor(OpenRun& run) {
  const Time now = clock_();
  if (now >= run.stored.Deadline()) return std::nullopt;
  PendingWork pending = store_.FindPendingWork(run.stored.id);
  if (pending.on_connected_devices) return "";
  if (store_.WithdrawTasksOfDeparted(run.stored.id, now - times_.lease)) {
    run.judgement.reset();
    pending = store_.FindPendingWork(run.stored.id);
  }

  const bool can_grow = run.stored.request.only().empty();
  if (can_grow && now < AdmitsUntil(run.stored)) return "more agents, while open_for lasts";
  const Judgement& judgement = JudgeSoFar(run);
  if (judgement.report.coverage().shortfalls().empty()) return std::nullopt;
  if (!pending.absent_devices.empty()) return Cat(ListSome(pending.absent_devices), " to connect");
  if (can_grow && !judgement.meets_requirements) return "agents that meet [require]";
  if (can_grow && !judgement.has_two_witnesses && judgement.report.findings().empty() &&
      now < run.stored.submitted + times_.witness_wait) {
    return "another agent, as each case needs two witnesses";
  }
  return std::nullopt;
}

void Scheduler::End(int64_t run, v1::RunState state) {
  store_.EndRun(run, state, clock_());
  const v1::Report report = BuildReport(store_, run, clock_());
  store_.SaveReport(run, report);
  open_.erase(run);
  LogInfo("run ", run, ' ', Word(state), ": ", Word(report.verdict()));
}

}  // namespace reprofarm
