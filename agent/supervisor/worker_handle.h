// The supervisor's handle on its worker process. It starts a worker for a task, replaces one that
// fails, crashes or hangs, and stops an idle one, so that an idle agent holds no GPU memory.
#pragma once

#include <memory>
#include <optional>

#include "agent/worker/message_socket.h"
#include "agent/worker/worker.h"
#include "base/system/process.h"
#include "proto/worker.pb.h"

namespace reprofarm {

// Whether the outcome holds anything that a verdict could use.
bool HasEvidence(const v1::Outcome& outcome);

class WorkerHandle {
 public:
  struct Manners {
    Duration idle_limit{};
    bool yields_gpu = false;     // Whether the first worker leaves a GPU as soon as it has seen it.
    bool waits_for_gpu = false;  // Whether to wait at the start for a GPU that refuses a worker.
  };

  // Opens the device once, to learn what it is. Later workers open that same GPU by its UUID.
  // Throws ErrorKind::kNotFound with the cause if it cannot be opened.
  WorkerHandle(WorkerOptions options, const Manners& manners, const StopSignal& stop);

  // The device, as the newest worker described it.
  const internal::OpenedDevice& device() const { return device_; }
  // Set once a worker has found the device out of reach. The task in hand is then dropped.
  const std::optional<std::string>& lost_because() const { return lost_because_; }
  // The current task, if any.
  const std::optional<v1::Task>& task() const { return task_; }
  // Readable when Poll has something to do; negative if there is no worker.
  int descriptor() const { return process_ ? process_->socket.descriptor() : -1; }

  // The task counts as hung once it has made no progress for `time_limit`.
  void Start(v1::Task task, Duration time_limit);
  // Ends the worker. Returns the current task's outcome if the worker had finished it, or else a
  // partial outcome with `reason` if it had computed anything.
  std::optional<v1::Outcome> Abandon(const std::string& reason);
  // Returns the current task's outcome once, when it is ready. Call it about once a second or more.
  std::optional<v1::Outcome> Poll();
  // Returns a partial outcome of the current task, if it has news that is worth a write to disk: a
  // mismatch, or the first digest of a soak or of a long task.
  std::optional<v1::Outcome> TakePartialOutcome();

 private:
  struct Process {
    Process(const WorkerOptions& options, std::pair<MessageSocket, MessageSocket> ends);

    MessageSocket socket;
    ChildProcess child;
    bool has_opened = false;
  };

  std::optional<v1::Outcome> Handle(const internal::WorkerMessage& message);
  std::optional<v1::Outcome> HandleCannotOpen(const std::string& reason);
  void NoteProgress(const internal::TaskProgress& progress);
  // Kills the worker. Returns the current task's outcome, if the worker had finished it.
  std::optional<v1::Outcome> EndProcess();
  // Returns the outcome, if it is among the messages that the worker has begun to send.
  std::optional<v1::Outcome> ReadRemaining();
  // Ends the worker. The current task, if any, fails for this reason, and keeps what it has
  // computed.
  std::optional<v1::Outcome> Fail(std::string reason,
                                  v1::ProblemKind kind = v1::PROBLEM_KIND_FAILED);

  WorkerOptions options_;
  Duration idle_limit_;
  std::optional<Process> process_;
  internal::OpenedDevice device_;
  std::optional<v1::Task> task_;
  v1::Outcome so_far_;
  bool has_news_ = false;
  bool has_sent_task_ = false;
  SteadyClock::time_point task_start_;
  Duration time_limit_{};
  SteadyClock::time_point deadline_;  // When the task, or else the idle worker, times out.
  SteadyClock::time_point last_poll_ = SteadyClock::now();
  SteadyClock::time_point next_progress_log_;
  std::string last_failure_;
  bool was_refused_ = false;  // Whether another process kept the last worker off the GPU.
  std::optional<std::string> lost_because_;
};

}  // namespace reprofarm
