#include "agent/supervisor/worker_handle.h"

#include <csignal>
#include <utility>

#include "agent/worker/drill.h"
#include "agent/workloads/tally.h"
#include "base/error.h"
#include "base/format/quantities.h"
#include "base/log.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

constexpr Duration kOpenLimit = 2min;
constexpr Duration kLongestOpenPause = 30s;
constexpr Duration kProgressLogInterval = 5s;
// A longer gap between polls means that the job was suspended, so the deadline is extended by it.
constexpr Duration kLongestPollGap = 1500ms;
// A task with no mismatch that ends sooner than this sends no partial outcome.
constexpr Duration kShortTask = 1s;

}  // namespace

bool HasEvidence(const v1::Outcome& outcome) {
  return !outcome.digests().empty() || HasMismatch(outcome);
}

WorkerHandle::Process::Process(const WorkerOptions& options,
                               std::pair<MessageSocket, MessageSocket> ends)
    : socket(std::move(ends.first)), child(options.Arguments(), ends.second.descriptor()) {}

WorkerHandle::WorkerHandle(WorkerOptions options, const Manners& manners, const StopSignal& stop)
    : options_(std::move(options)), idle_limit_(manners.idle_limit), time_limit_(kOpenLimit) {
  for (int refusals = 0; device_.id().empty(); ++refusals) {
    if (refusals == 1) LogInfo("waiting, as ", last_failure_);
    stop.Wait(std::min<Duration>(refusals * 1s, kLongestOpenPause));
    last_poll_ = SteadyClock::now();
    deadline_ = last_poll_ + kOpenLimit;
    was_refused_ = false;
    process_.emplace(options_, MessageSocket::Pair());
    while (process_ && device_.id().empty()) {
      if (stop.Raised()) throw Error(ErrorKind::kUnavailable, "stopped while opening the device");
      WaitReadable({descriptor(), stop.descriptor()}, 1s);
      Poll();
    }
    if (device_.id().empty() && !(was_refused_ && manners.waits_for_gpu)) {
      throw Error(ErrorKind::kNotFound, "--device ", options_.device, ": ", last_failure_);
    }
  }
  options_.device = device_.id();
  if (manners.yields_gpu && device_.is_gpu()) process_.reset();
}

void WorkerHandle::Start(v1::Task task, Duration time_limit) {
  Poll();  // A worker that died while idle must not cost this task a try.
  task_ = std::move(task);
  so_far_.Clear();
  has_news_ = false;
  has_sent_task_ = false;
  task_start_ = SteadyClock::now();
  time_limit_ = time_limit;
  deadline_ = SteadyClock::now() + time_limit;
  next_progress_log_ = SteadyClock::now() + kProgressLogInterval;
  if (!process_) {
    process_.emplace(options_, MessageSocket::Pair());
  } else if (process_->has_opened) {
    process_->socket.Send(*task_);
    has_sent_task_ = true;
  }
}

std::optional<v1::Outcome> WorkerHandle::Abandon(const std::string& reason) {
  if (std::optional<v1::Outcome> finished = EndProcess()) return finished;
  std::optional<v1::Outcome> outcome = Fail(reason, v1::PROBLEM_KIND_INTERRUPTED);
  if (!outcome || !HasEvidence(*outcome)) return std::nullopt;
  outcome->set_is_partial(true);
  return outcome;
}

std::optional<v1::Outcome> WorkerHandle::Poll() {
  const auto gap = SteadyClock::now() - last_poll_;
  last_poll_ += gap;
  if (gap > kLongestPollGap) deadline_ += gap;
  // One read may buffer several messages, and the descriptor does not signal those in the buffer.
  while (process_) {
    internal::WorkerMessage message;
    const MessageSocket::Received received = process_->socket.Receive(message);
    if (received == MessageSocket::Received::kNothingYet) break;
    if (received == MessageSocket::Received::kClosed) {
      const std::optional<ExitStatus> status = process_->child.Wait(2s);
      // No device sends this signal: it comes from a person, a scheduler or a host out of memory.
      const bool was_killed = status && status->signal == SIGKILL;
      return Fail(Cat("the worker ", status ? status->Describe() : "closed its channel"),
                  was_killed ? v1::PROBLEM_KIND_INTERRUPTED : v1::PROBLEM_KIND_FAILED);
    }
    if (std::optional<v1::Outcome> outcome = Handle(message)) return outcome;
  }
  if (!process_ || SteadyClock::now() < deadline_) return std::nullopt;
  if (std::optional<v1::Outcome> finished = EndProcess()) return finished;
  const double seconds = std::chrono::duration<double>(time_limit_).count();
  return Fail(Cat("the worker hung: it gave no answer in ", Fixed(seconds, 1), " s"));
}

// A device that is consistently wrong sees no mismatch, so the first digest is evidence too.
std::optional<v1::Outcome> WorkerHandle::TakePartialOutcome() {
  if (!task_ || !has_news_) return std::nullopt;
  const bool is_long = task_->soak_ms() > 0 || SteadyClock::now() - task_start_ >= kShortTask;
  if (!is_long && !HasMismatch(so_far_)) return std::nullopt;
  has_news_ = false;
  v1::Outcome outcome = so_far_;
  outcome.set_is_partial(true);
  outcome.mutable_problem()->set_kind(v1::PROBLEM_KIND_INTERRUPTED);
  outcome.mutable_problem()->set_reason("its agent had not finished the task");
  return outcome;
}

// It reads twice, since the worker may finish between the first read and the kill.
std::optional<v1::Outcome> WorkerHandle::EndProcess() {
  std::optional<v1::Outcome> finished = ReadRemaining();
  if (process_) process_->child.Kill();
  if (!finished) finished = ReadRemaining();
  process_.reset();
  return finished;
}

// A large message does not fit in the socket, so its rest comes only as its start is read.
std::optional<v1::Outcome> WorkerHandle::ReadRemaining() {
  while (process_ && task_) {
    internal::WorkerMessage message;
    const MessageSocket::Received received = process_->socket.Receive(message);
    if (received == MessageSocket::Received::kClosed) break;
    if (received == MessageSocket::Received::kNothingYet) {
      if (!process_->socket.IsMidMessage() || !WaitReadable({descriptor()}, 1s)) break;
    } else if (std::optional<v1::Outcome> outcome = Handle(message)) {
      return outcome;
    }
  }
  return std::nullopt;
}

std::optional<v1::Outcome> WorkerHandle::Handle(const internal::WorkerMessage& message) {
  if (message.has_cannot_open()) return HandleCannotOpen(message.cannot_open());
  if (message.has_progress()) {
    NoteProgress(message.progress());
    return std::nullopt;
  }
  if (message.has_so_far()) {
    so_far_ = message.so_far();
    has_news_ = true;
    return std::nullopt;
  }
  if (message.has_opened() && process_) {
    device_ = message.opened();
    process_->has_opened = true;
    if (task_) {
      process_->socket.Send(*task_);
      has_sent_task_ = true;
    } else {
      deadline_ = SteadyClock::now() + idle_limit_;
    }
    return std::nullopt;
  }
  const bool has_left_gpu = task_ && ReleasesGpuFor(*task_, device_.is_gpu());
  task_.reset();
  deadline_ = SteadyClock::now() + idle_limit_;
  if (has_left_gpu || message.outcome().problem().kind() == v1::PROBLEM_KIND_FAILED)
    process_.reset();
  return message.outcome();
}

// Only a fault that the device itself reports counts against it.
std::optional<v1::Outcome> WorkerHandle::HandleCannotOpen(const std::string& reason) {
  const std::optional<ExitStatus> status = process_ ? process_->child.Wait(5s) : std::nullopt;
  const auto why = static_cast<WorkerExit>(status.value_or(ExitStatus()).code);
  was_refused_ = why == WorkerExit::kDeviceInUse;
  if (why == WorkerExit::kDeviceFailed) return Fail(reason);
  if (why == WorkerExit::kDeviceOutOfReach) {
    lost_because_ = reason;
    task_.reset();
  }
  return Fail(reason, v1::PROBLEM_KIND_INTERRUPTED);
}

// Progress extends the deadline, as downloads and streamed models may take any length of time.
void WorkerHandle::NoteProgress(const internal::TaskProgress& progress) {
  const auto now = SteadyClock::now();
  deadline_ = now + time_limit_;
  if (now < next_progress_log_) return;
  next_progress_log_ = now + kProgressLogInterval;
  LogInfo(progress.activity(), ": ", progress.percent(), '%');
}

std::optional<v1::Outcome> WorkerHandle::Fail(std::string reason, v1::ProblemKind kind) {
  process_.reset();
  last_failure_ = std::move(reason);
  const std::optional<v1::Task> task = std::exchange(task_, std::nullopt);
  if (!task) return std::nullopt;
  v1::Outcome outcome = std::exchange(so_far_, {});
  if (const Drill drill(options_.drill); drill.is_on()) {
    const bool was_hit = has_sent_task_ && drill.StopsWorker(task->lease().attempt());
    outcome.set_drill_hits(outcome.drill_hits() + (was_hit ? 1 : 0));
  }
  outcome.mutable_problem()->set_kind(kind);
  outcome.mutable_problem()->set_reason(last_failure_);
  return outcome;
}

}  // namespace reprofarm
