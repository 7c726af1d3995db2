#include "agent/programs/program_monitor.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <ranges>

#include "agent/programs/failures.h"
#include "agent/programs/process_tree.h"
#include "agent/worker/message_socket.h"
#include "base/error.h"
#include "base/format/printable.h"
#include "base/format/quantities.h"
#include "proto/outputs.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

// How long descendants may outlive the program. A helper of Python's multiprocessing briefly does.
constexpr Duration kLingerLimit = 2s;
// How long past the timeout the worker waits for a monitor whose program is stuck in a driver.
constexpr Duration kMonitorSlack = 1min;
constexpr Duration kSizeCheckInterval = 100ms;
constexpr size_t kTailBytes = 16 << 10;
// How long to wait for a stop signal after the program fails. A service manager signals a job's
// processes one by one, and may reach the program first.
constexpr Duration kStopDelay = 100ms;

v1::Problem MakeProblem(v1::ProblemKind kind, const std::string& reason) {
  v1::Problem problem;
  problem.set_kind(kind);
  problem.set_reason(reason);
  return problem;
}

// Adds up the folder's sizes until they exceed `enough`. Each entry counts as at least one block,
// which also bounds the number of entries.
int64_t BytesIn(const Path& folder, int64_t enough) {
  constexpr int64_t kBlockBytes = 512;
  int64_t bytes = 0;
  std::error_code failure;  // The program may change the folder meanwhile.
  for (std::filesystem::recursive_directory_iterator entry(folder, failure), end;
       !failure && entry != end && bytes <= enough; entry.increment(failure)) {
    std::error_code no_file;
    const bool is_link = entry->is_symlink(no_file);
    const auto size = static_cast<int64_t>(entry->file_size(no_file));
    bytes += no_file || is_link ? kBlockBytes : std::clamp(size, kBlockBytes, enough + kBlockBytes);
  }
  return bytes;
}

class ProgramMonitor {
 public:
  ProgramMonitor(const internal::Launch& launch, MessageSocket& worker, const StopSignal& stop)
      : launch_(launch), worker_(worker), stop_(stop) {}

  v1::Problem Run() {
    v1::Problem problem;
    try {
      const internal::Program& program = launch_.program();
      ProcessTree tree({.argv = {program.argv().begin(), program.argv().end()},
                        .variables = {launch_.variables().begin(), launch_.variables().end()},
                        .folder = program.working_folder()});
      problem = Watch(tree);
    } catch (const Error& error) {
      problem = MakeProblem(v1::PROBLEM_KIND_SKIPPED, Printable(error.what()));
    }
    for (std::string& line : LastLines()) problem.add_log(std::move(line));
    return problem;
  }

 private:
  // Waits for the program to end. The result has no reason if it succeeded.
  v1::Problem Watch(ProcessTree& tree) {
    const Duration timeout(launch_.program().timeout_ms());
    SteadyClock::time_point deadline = SteadyClock::now() + timeout;
    std::optional<ExitStatus> status;
    while (true) {
      WaitReadable({worker_.descriptor(), log_is_open_ ? tree.log() : -1}, 5ms);
      const bool has_any = tree.Reap();
      ReadLog(tree.log());
      if (!status && tree.status()) deadline = SteadyClock::now() + kLingerLimit;
      status = tree.status();
      const bool has_failed = status && !status->Succeeded();
      if (WaitReadable({worker_.descriptor(), stop_.descriptor()}, has_failed ? kStopDelay : 0ms)) {
        return MakeProblem(v1::PROBLEM_KIND_INTERRUPTED, "was stopped");
      }
      if (has_failed) return ClassifyExit(*status, LastLines());
      if (HasExceededMaxOutput(/*is_last=*/!has_any)) {
        return MakeProblem(v1::PROBLEM_KIND_FAILED,
                           Cat("wrote more than its max_output of ",
                               launch_.program().max_output_bytes(), " bytes"));
      }
      if (!has_any) return {};
      if (SteadyClock::now() < deadline) continue;
      return MakeProblem(v1::PROBLEM_KIND_FAILED,
                         status ? "exited, and left processes running"
                                : Cat("ran past its timeout of ", FormatDuration(timeout)));
    }
  }

  std::vector<std::string> LastLines() const {
    std::vector<std::string> lines;
    for (const auto line : std::views::split(tail_, '\n')) {
      if (!line.empty()) lines.push_back(Printable({line.begin(), line.end()}, kMaxLogLineBytes));
    }
    return {lines.end() - std::min<int64_t>(std::ssize(lines), kMaxLogLines), lines.end()};
  }

  // One read empties a pipe of the usual size.
  void ReadLog(int log) {
    if (!log_is_open_ || !WaitReadable({log}, 0ms)) return;
    const ssize_t count = read(log, buffer_.data(), buffer_.size());
    log_is_open_ = count > 0;
    if (!log_is_open_) return;
    logged_bytes_ += count;
    tail_.append(buffer_.data(), count);
    if (tail_.size() > kTailBytes) tail_.erase(0, tail_.size() - kTailBytes);
  }

  bool HasExceededMaxOutput(bool is_last) {
    if (!is_last && SteadyClock::now() < next_size_check_) return false;
    const int64_t limit = launch_.program().max_output_bytes();
    const bool is_over = logged_bytes_ + BytesIn(launch_.folder(), limit) > limit;
    next_size_check_ = SteadyClock::now() + kSizeCheckInterval;
    return is_over;
  }

  const internal::Launch& launch_;
  MessageSocket& worker_;
  const StopSignal& stop_;
  std::array<char, 64 << 10> buffer_{};
  bool log_is_open_ = true;
  int64_t logged_bytes_ = 0;
  std::string tail_;
  SteadyClock::time_point next_size_check_;
};

}  // namespace

v1::Problem RunMonitored(const internal::Launch& launch, const Progress& progress) {
  auto [socket, far_end] = MessageSocket::Pair();
  ChildProcess monitor({"program-monitor"}, MessageSocket(std::move(far_end)).descriptor());
  socket.Send(launch);
  const Duration timeout(launch.program().timeout_ms());
  const SteadyClock::time_point start = SteadyClock::now();
  v1::Problem problem;
  for (Duration spent{}; spent < timeout + kMonitorSlack;
       spent = std::chrono::floor<Duration>(SteadyClock::now() - start)) {
    const MessageSocket::Received received = socket.Receive(problem);
    if (received == MessageSocket::Received::kMessage) return problem;
    if (received == MessageSocket::Received::kClosed) break;
    progress("the command's time", spent.count(), timeout.count());
    WaitReadable({socket.descriptor()}, 100ms);
  }
  // The kernel may kill a whole job when memory is short.
  const std::optional<ExitStatus> status = monitor.Wait(2s);
  const bool was_killed = status && status->signal == SIGKILL;
  return MakeProblem(was_killed ? v1::PROBLEM_KIND_INTERRUPTED : v1::PROBLEM_KIND_FAILED,
                     "lost the process that watched over it");
}

void RunProgramMonitor() {
  const StopSignal stop;
  prctl(PR_SET_PDEATHSIG, 0);  // The closed channel shows when the worker has ended.
  MessageSocket worker{Descriptor(ChildProcess::kChannelDescriptor)};
  internal::Launch launch;
  MessageSocket::Received received = MessageSocket::Received::kNothingYet;
  while (received == MessageSocket::Received::kNothingYet) {
    WaitReadable({worker.descriptor()}, Duration::max());
    received = worker.Receive(launch);
  }
  if (received == MessageSocket::Received::kClosed) return;
  v1::Problem problem = ProgramMonitor(launch, worker, stop).Run();
  std::error_code ignored;
  // A full disk may have made the program fail, or have truncated its outputs unnoticed.
  if (IsDiskFull(launch.folder())) {
    problem.set_kind(v1::PROBLEM_KIND_SKIPPED);
    problem.set_reason("has no room, as the disk of its agent's --state is full");
  }
  if (!problem.reason().empty()) std::filesystem::remove_all(launch.folder(), ignored);
  worker.Send(problem);
}

}  // namespace reprofarm
