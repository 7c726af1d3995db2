#include "base/system/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

#include "base/error.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

constexpr const char* kParentVariable = "REPROFARM_PARENT";

// A process that is stuck in a GPU driver may never die of SIGKILL.
constexpr Duration kWaitAfterKill = 5s;

}  // namespace

std::vector<char*> NullTerminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

ExitStatus ExitStatus::FromWait(int raw) {
  return WIFSIGNALED(raw) ? ExitStatus{.signal = WTERMSIG(raw)}
                          : ExitStatus{.code = WEXITSTATUS(raw)};
}

std::string ExitStatus::Describe() const {
  if (is_unreadable) return "ended with an exit status that cannot be read";
  if (signal == 0) return Cat("exited with code ", code);
  return Cat("was killed by signal ", signal, " (", strsignal(signal), ")");
}

ChildProcess::ChildProcess(std::vector<std::string> arguments, int channel) {
  arguments.insert(arguments.begin(), "reprofarm");
  std::vector<std::string> variables = {Cat(kParentVariable, '=', getpid())};
  for (char** variable = environ; *variable != nullptr; ++variable)
    variables.emplace_back(*variable);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (channel >= 0) posix_spawn_file_actions_adddup2(&actions, channel, kChannelDescriptor);
  posix_spawn_file_actions_addclosefrom_np(&actions, kChannelDescriptor + (channel >= 0 ? 1 : 0));
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // The child inherits the blocked stop signals, so a Ctrl-C never reads as a worker's crash.
  errno = posix_spawn(&pid_, "/proc/self/exe", &actions, nullptr, NullTerminated(arguments).data(),
                      NullTerminated(variables).data());
  const std::string failure = errno == 0 ? "" : SystemError();
  posix_spawn_file_actions_destroy(&actions);
  if (!failure.empty()) throw Error(ErrorKind::kInternal, "cannot start a process: ", failure);
}

ChildProcess::~ChildProcess() { Kill(); }

void ChildProcess::Kill() {
  if (status_ || std::exchange(was_killed_, true)) return;
  kill(pid_, SIGKILL);
  Wait(kWaitAfterKill);
}

void ChildProcess::Terminate() {
  if (!status_) kill(pid_, SIGTERM);
}

std::optional<ExitStatus> ChildProcess::Wait(Duration timeout) {
  const auto deadline = SteadyClock::now() + timeout;
  while (!status_) {
    int raw = 0;
    if (const pid_t ended = waitpid(pid_, &raw, WNOHANG); ended != 0) {
      status_ = ended == pid_ ? ExitStatus::FromWait(raw) : ExitStatus{.is_unreadable = true};
    } else if (SteadyClock::now() >= deadline) {
      break;
    } else {
      std::this_thread::sleep_for(2ms);
    }
  }
  return status_;
}

void FollowParent() {
  const char* parent = std::getenv(kParentVariable);
  if (parent == nullptr) return;
  prctl(PR_SET_NAME, "reprofarm");
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (Cat(getppid()) != parent) throw Error(ErrorKind::kUnavailable, "the parent process is gone");
  unsetenv(kParentVariable);
}

StopSignal::StopSignal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  descriptor_ = Descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
  if (descriptor() < 0) throw Error(ErrorKind::kInternal, "cannot watch signals: ", SystemError());
}

bool StopSignal::Wait(Duration timeout) const { return WaitReadable({descriptor()}, timeout); }

bool WaitReadable(std::initializer_list<int> descriptors, Duration timeout) {
  std::vector<pollfd> watched;
  for (const int descriptor : descriptors) watched.push_back({.fd = descriptor, .events = POLLIN});
  const auto milliseconds = static_cast<int>(std::clamp<Duration>(timeout, 0ms, 24h).count());
  return poll(watched.data(), watched.size(), milliseconds) > 0;
}

int64_t RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{.rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max};
  return static_cast<int64_t>(setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur
                                                                     : limit.rlim_cur);
}

std::string HostName() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

}  // namespace reprofarm
