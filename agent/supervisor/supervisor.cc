#include "agent/supervisor/supervisor.h"

#include <algorithm>

#include "agent/supervisor/admission_check.h"
#include "agent/supervisor/backoff.h"
#include "agent/supervisor/connection.h"
#include "agent/supervisor/limits.h"
#include "agent/supervisor/spool.h"
#include "agent/supervisor/upload_fetch.h"
#include "agent/supervisor/worker_handle.h"
#include "base/crypto.h"
#include "base/format/hex.h"
#include "base/format/quantities.h"
#include "base/log.h"
#include "proto/cases/case.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

constexpr Duration kWelcomeLimit = 1min;
constexpr Duration kGoodbyeLimit = 1s;
constexpr Duration kLastReceiptsLimit = 2s;

bool IsSameLease(const v1::Lease& a, const v1::Lease& b) {
  return a.run_key() == b.run_key() && a.task() == b.task() && a.attempt() == b.attempt();
}

AdmissionOptions AdmissionOptionsFor(const AgentOptions& options,
                                     const internal::OpenedDevice& device) {
  return {.device = device.id(),
          .pci_address = options.shares_gpu ? "" : device.card().pci_address(),
          .check = options.check};
}

std::string OutcomeText(const v1::Outcome& outcome) {
  if (outcome.digests().empty()) return "probed";
  return Cat(ShortHex(outcome.digests(0).digest()), " in ",
             FormatMicroseconds(outcome.timing().median_microseconds()));
}

// Trims a result that is too large for the coordinator, as it would otherwise be resent forever.
void FitInMessage(v1::Result& result) {
  constexpr size_t kMostBytes = kMaxRequestBytes - 1024;
  v1::Outcome& outcome = *result.mutable_outcome();
  if (result.ByteSizeLong() <= kMostBytes) return;
  outcome.clear_kept();
  outcome.clear_transcript();
  if (!outcome.has_probe()) return;
  outcome.clear_probe();
  outcome.mutable_problem()->set_kind(v1::PROBLEM_KIND_SKIPPED);
  outcome.mutable_problem()->set_reason("what it found is too large to send");
}

class Supervisor {
 public:
  Supervisor(const AgentOptions& options, const StopSignal& stop)
      : options_(options),
        stop_(stop),
        worker_(options.worker,
                {.idle_limit = options.idle_limit,
                 .yields_gpu = !options.shares_gpu,
                 .waits_for_gpu = !options.shares_gpu && !options.once_wait},
                stop),
        state_(options.state_root, worker_.device().id(), worker_.device().is_gpu()),
        spool_(state_.SpoolFolder()),
        admission_(AdmissionOptionsFor(options, worker_.device())) {
    MakePrivateWithFiles(options.worker.uploads);
    MakePrivate(options.worker.scratch);
  }

  void Run() {
    try {
      Serve();
    } catch (...) {
      AbandonTask("its agent failed before the task was finished");
      throw;
    }
    AbandonTask("its agent was stopped before the task was finished");
    AwaitLastReceipts();
    SayGoodbye();
  }

 private:
  void Serve() {
    while (!IsDrained() && !IsDoneOnce()) {
      if (!connection_ && SteadyClock::now() >= next_attempt_) Connect();
      WaitReadable({leave_by_ ? -1 : stop_.descriptor(), worker_.descriptor(),
                    connection_ ? connection_->descriptor() : -1},
                   TimeToNextDuty());
      ServeConnection();
      ServeWorker();
      ServeHeldTask();
      SendHeartbeatIfDue();
    }
  }

  void Connect() {
    const internal::OpenedDevice& device = worker_.device();
    v1::Hello hello;
    hello.set_device_id(state_.device_id());
    hello.set_protocol(kProtocol);
    hello.set_instance(instance_);
    hello.set_name(options_.name.empty() ? DeviceName(HostName(), device.id()) : options_.name);
    hello.mutable_labels()->insert(options_.labels.begin(), options_.labels.end());
    *hello.mutable_environment() = device.environment();
    hello.set_cost_cap(options_.cost_cap.value_or(DefaultCostCap(device)));
    hello.set_once(options_.once_wait.has_value());
    hello.set_drill(options_.worker.drill);
    if (device.has_card()) *hello.mutable_card() = device.card();
    connection_.emplace(options_.credentials, state_, hello);
    next_attempt_ = SteadyClock::now() + kWelcomeLimit;
  }

  void ServeConnection() {
    if (!connection_) return;
    const Connection::Events events = connection_->TakeEvents();
    for (const v1::CoordinatorMessage& message : events.messages) Handle(message);
    if (events.end) {
      Disconnect(*events.end);
    } else if (!is_welcome_ && SteadyClock::now() >= next_attempt_) {
      Disconnect(Error(ErrorKind::kUnavailable, "the coordinator does not answer"));
    }
  }

  void Handle(const v1::CoordinatorMessage& message) {
    if (message.has_welcome()) {
      HandleWelcome(message.welcome());
    } else if (message.has_task() && TaskInHand() == nullptr && !leave_by_) {
      is_idle_ = false;
      may_follow_up_ = false;
      held_.emplace(
          Held{message.task(), {options_.worker.uploads, state_.device_id(), message.task()}});
    } else if (message.has_chunk() && held_) {
      held_->fetch.Receive(message.chunk());
    } else if (message.has_idle()) {
      is_idle_ = true;
      may_follow_up_ = message.idle().may_follow_up();
    } else if (message.has_receipt()) {
      HandleReceipt(message.receipt());
    } else if (message.has_revoked()) {
      HandleRevocation(message.revoked());
    }
  }

  void HandleRevocation(const v1::Lease& lease) {
    const v1::Task* task = TaskInHand();
    if (task == nullptr || !IsSameLease(task->lease(), lease)) return;
    LogInfo("dropping ", CaseName(task->spec()), ": it is no longer wanted");
    AbandonTask("the task was no longer wanted");
    held_.reset();
    AskForWork();
  }

  // Results go first, so that the coordinator does not lease their tasks out again.
  void HandleWelcome(const v1::Welcome& welcome) {
    LogInfo("connected to ", options_.credentials.address, " as ", welcome.name());
    is_welcome_ = true;
    heartbeat_interval_ = std::clamp<Duration>(Duration(welcome.heartbeat_ms()), 20ms, 1min);
    next_heartbeat_ = SteadyClock::now() + heartbeat_interval_;
    backoff_ = {};
    last_failure_.clear();
    for (const auto& [file, result] : spool_.results()) {
      // A running task's partial result goes in a heartbeat. Sent as a result, it would get a
      // receipt, which could remove the final result from the spool.
      const std::optional<v1::Task>& running = worker_.task();
      if (running && IsSameLease(running->lease(), result.lease())) {
        SendSoFar(result);
      } else {
        SendResult(result, /*is_ready=*/false);
      }
    }
    if (!worker_.task()) AskForWork();
  }

  void HandleReceipt(const v1::Receipt& receipt) {
    if (receipt.refusal().empty()) return spool_.Remove(receipt.lease());
    LogWarning("the coordinator refused a result: ", receipt.refusal());
    spool_.SetAside(receipt.lease());
  }

  void Disconnect(const Error& cause) {
    if (cause.kind() == ErrorKind::kDenied || cause.kind() == ErrorKind::kBadInput) throw cause;
    if (last_failure_ != cause.what()) LogWarning(cause.what(), "; trying again");
    last_failure_ = cause.what();
    connection_.reset();
    held_.reset();
    is_welcome_ = false;
    is_idle_ = false;
    next_attempt_ = SteadyClock::now() + backoff_.Next();
  }

  void ServeWorker() {
    std::optional<v1::Outcome> outcome = worker_.Poll();
    // Its tasks would only fail, and blame a card that may be sound. A restart may bring it back.
    if (const std::optional<std::string>& cause = worker_.lost_because()) {
      throw Error(ErrorKind::kUnavailable, "the device is out of reach: ", *cause);
    }
    if (!outcome) {
      if (auto news = worker_.TakePartialOutcome()) SendSoFar(SpoolOutcome(std::move(*news)));
      return;
    }
    // The signal that stops the agent may have hit the worker or a user's program too. That must
    // not use up one of the task's tries.
    if (outcome->problem().kind() == v1::PROBLEM_KIND_INTERRUPTED && stop_.Raised()) {
      if (!HasEvidence(*outcome)) return;
      outcome->set_is_partial(true);
    }
    Deliver(std::move(*outcome), /*is_ready=*/!stop_.Raised());
  }

  // Stops the running task, and delivers whatever the worker has computed so far.
  void AbandonTask(const std::string& reason) {
    if (!worker_.task()) return;
    if (auto outcome = worker_.Abandon(reason)) Deliver(std::move(*outcome), /*is_ready=*/false);
  }

  void Deliver(v1::Outcome outcome, bool is_ready) {
    if (outcome.has_problem()) {
      LogWarning(running_.name, ": ", outcome.problem().reason());
    } else {
      LogInfo(running_.name, ": ", OutcomeText(outcome));
      if (outcome.has_drill_hits() && outcome.drill_hits() == 0 && !outcome.has_probe()) {
        LogWarning("fire drill: \"", options_.worker.drill, "\" hit nothing in ", running_.name);
      }
    }
    SendResult(SpoolOutcome(std::move(outcome)), is_ready);
  }

  v1::Result SpoolOutcome(v1::Outcome outcome) {
    v1::Result result;
    *result.mutable_lease() = running_.lease;
    *result.mutable_environment() = worker_.device().environment();
    *result.mutable_outcome() = std::move(outcome);
    FitInMessage(result);
    spool_.Add(result);
    return result;
  }

  // The admission check comes first, so that a node that must be left alone downloads nothing.
  void ServeHeldTask() {
    if (!held_ || !admission_.Admits(/*has_worker=*/worker_.descriptor() >= 0)) return;
    Held& held = *held_;
    if (const std::optional<v1::Fetch> fetch = held.fetch.NextRequest()) {
      v1::AgentMessage message;
      *message.mutable_fetch() = *fetch;
      Send(message);
    }
    if (!held.fetch.IsOver()) return;
    has_had_work_ = true;
    const v1::Task& task = held.task;
    running_ = {.lease = task.lease(), .name = CaseName(task.spec())};
    worker_.Start(task,
                  options_.task_limit.value_or(DefaultTaskLimit(task, worker_.device().is_gpu())));
    held_.reset();
  }

  const v1::Task* TaskInHand() const {
    if (held_) return &held_->task;
    const std::optional<v1::Task>& task = worker_.task();
    return task ? &*task : nullptr;
  }

  void SendHeartbeatIfDue() {
    const std::string paused = held_ ? admission_.reason() : "";
    if (SteadyClock::now() < next_heartbeat_ && paused == paused_) return;
    if (paused != paused_ && !paused.empty()) LogInfo("waiting, as ", paused);
    paused_ = paused;
    next_heartbeat_ = SteadyClock::now() + heartbeat_interval_;
    v1::AgentMessage message;
    v1::Heartbeat& heartbeat = *message.mutable_heartbeat();
    if (const v1::Task* task = TaskInHand()) *heartbeat.mutable_lease() = task->lease();
    heartbeat.set_paused(paused_);
    Send(message);
  }

  void SendResult(const v1::Result& result, bool is_ready) {
    v1::AgentMessage message;
    message.set_is_ready(is_ready);
    *message.mutable_result() = result;
    Send(message);
  }

  void SendSoFar(const v1::Result& result) {
    v1::AgentMessage message;
    *message.mutable_heartbeat()->mutable_lease() = result.lease();
    *message.mutable_heartbeat()->mutable_so_far() = result;
    Send(message);
  }

  void AskForWork() {
    v1::AgentMessage message;
    message.mutable_ready();
    if (!leave_by_) Send(message);
  }

  // Waits briefly for the last receipts, as a batch job's state folder may be deleted when it ends.
  void AwaitLastReceipts() {
    const SteadyClock::time_point deadline = SteadyClock::now() + kLastReceiptsLimit;
    while (connection_ && is_welcome_ && !spool_.results().empty() &&
           SteadyClock::now() < deadline) {
      WaitReadable({connection_->descriptor()}, 50ms);
      ServeConnection();
    }
    if (spool_.results().empty()) return;
    LogWarning("leaving with ", Count(std::ssize(spool_.results()), "result"), " in ",
               state_.SpoolFolder().string(), ", to be delivered at the next start");
  }

  // The coordinator answers by ending the stream.
  void SayGoodbye() {
    if (!connection_ || !is_welcome_ || !spool_.results().empty()) return;
    v1::AgentMessage message;
    message.mutable_goodbye();
    Connection& connection = *connection_;
    connection.Send(message);
    while (WaitReadable({connection.descriptor()}, kGoodbyeLimit) && !connection.TakeEvents().end) {
    }
  }

  // Drops the message if there is no connection. Results are sent again after the next Welcome.
  void Send(const v1::AgentMessage& message) {
    if (connection_ && is_welcome_) connection_->Send(message);
  }

  Duration TimeToNextDuty() const {
    const SteadyClock::time_point next = connection_ ? next_heartbeat_ : next_attempt_;
    return std::min<Duration>(std::chrono::ceil<Duration>(next - SteadyClock::now()),
                              held_ && paused_.empty() ? 10ms : 250ms);
  }

  // Whether the agent can exit. After a stop signal it takes no task, and delivers what it can.
  bool IsDrained() {
    if (!leave_by_ && !stop_.Raised()) return false;
    if (!leave_by_ && worker_.task()) {
      LogInfo("stopping after the task in hand, or in ", FormatDuration(options_.drain_limit));
    }
    held_.reset();
    leave_by_ = leave_by_.value_or(SteadyClock::now() + options_.drain_limit);
    return SteadyClock::now() >= *leave_by_ || (!worker_.task() && spool_.results().empty());
  }

  bool IsDoneOnce() {
    if (!options_.once_wait || leave_by_) return false;
    const auto now = SteadyClock::now();
    if ((TaskInHand() != nullptr && paused_.empty()) || (is_idle_ && may_follow_up_)) {
      waiting_since_ = now;
      return false;
    }
    const bool has_waited = now - waiting_since_ >= *options_.once_wait;
    if (held_ && spool_.results().empty()) return has_waited;
    if (is_idle_ && spool_.results().empty()) return has_had_work_ || has_waited;
    if (!has_waited || is_welcome_ || last_failure_.empty()) return false;
    // The agent has delivered all its tasks, and was only waiting for possible follow-ups.
    if (may_follow_up_ && has_had_work_ && spool_.results().empty()) return true;
    throw Error(ErrorKind::kUnavailable, last_failure_, "; leaving with ",
                Count(std::ssize(spool_.results()), "result"), " in ",
                state_.SpoolFolder().string());
  }

  const AgentOptions& options_;
  const StopSignal& stop_;
  const std::string instance_ = RandomHex(8);
  WorkerHandle worker_;
  StateFolder state_;
  Spool spool_;
  AdmissionCheck admission_;

  // A task that waits for the admission check or for its uploaded file.
  struct Held {
    v1::Task task;
    UploadFetch fetch;
  };
  std::optional<Held> held_;
  std::string paused_;  // The reason for waiting that the coordinator was last told.

  // The worker's latest task, kept here because WorkerHandle forgets it when it returns the
  // outcome.
  struct Running {
    v1::Lease lease;
    std::string name;
  };
  Running running_;

  std::optional<Connection> connection_;
  bool is_welcome_ = false;
  bool is_idle_ = false;        // The coordinator has said that it has no task.
  bool may_follow_up_ = false;  // As the last Idle said, even on an earlier connection.
  bool has_had_work_ = false;
  std::string last_failure_;
  Backoff backoff_;
  Duration heartbeat_interval_ = 5s;
  std::optional<SteadyClock::time_point> leave_by_;
  SteadyClock::time_point next_attempt_;
  SteadyClock::time_point next_heartbeat_;
  SteadyClock::time_point waiting_since_ = SteadyClock::now();
};

}  // namespace

void RunAgent(const AgentOptions& options, const StopSignal& stop) {
  Supervisor(options, stop).Run();
}

std::string DeviceName(const std::string& prefix, const std::string& device) {
  const std::string rest = device.substr(4);  // After "GPU-", "MIG-" or "cpu:".
  if (device.starts_with("cpu:")) return Cat(prefix, '-', rest);
  return Cat(prefix, device.starts_with("MIG-") ? "-mig-" : "-gpu-", rest.substr(0, 8));
}

}  // namespace reprofarm
