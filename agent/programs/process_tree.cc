#include "agent/programs/process_tree.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

#include "base/error.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

// A process that is stuck in a GPU driver may never die of SIGKILL.
constexpr Duration kKillLimit = 30s;

// Kills each child and its process group. This hits no unrelated process: a child's id is not
// reused until it is reaped, and only a group that the child created can have that id.
void KillChildren() {
  std::error_code failure;
  for (std::filesystem::directory_iterator entry("/proc", failure), end; !failure && entry != end;
       entry.increment(failure)) {
    const std::string name = entry->path().filename().string();
    pid_t pid = 0;
    std::from_chars(name.data(), name.data() + name.size(), pid);
    if (pid <= 1) continue;
    std::ostringstream text;
    text << std::ifstream(entry->path() / "stat").rdbuf();
    // "PID (NAME) STATE PARENT", where the name may hold anything.
    std::istringstream fields(text.str().substr(text.str().rfind(')') + 1));
    char state = 0;
    pid_t parent = 0;
    if (!(fields >> state >> parent) || parent != getpid()) continue;
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL);
  }
}

}  // namespace

ProcessTree::ProcessTree(Options options) {
  std::array<int, 2> ends{};
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 || pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error(ErrorKind::kInternal, "cannot be watched: ", SystemError());
  }
  log_ = Descriptor(ends[0]);
  const Descriptor writing(ends[1]);
  for (const auto& [name, value] : options.variables) setenv(name.c_str(), value.c_str(), 1);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writing.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, writing.get(), STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawn_file_actions_addchdir_np(&actions, options.folder.c_str());
  sigset_t none;
  sigset_t all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  errno = posix_spawnp(&first_, options.argv.at(0).c_str(), &actions, &attributes,
                       NullTerminated(options.argv).data(), environ);
  const std::string failure = errno == 0 ? "" : SystemError();
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (!failure.empty()) throw BadInput("cannot be started: ", options.argv[0], ": ", failure);
}

// A killed process's children become children of this one, so it repeats until none is left.
ProcessTree::~ProcessTree() {
  const SteadyClock::time_point deadline = SteadyClock::now() + kKillLimit;
  while (Reap() && SteadyClock::now() < deadline) {
    KillChildren();
    std::this_thread::sleep_for(2ms);
  }
}

bool ProcessTree::Reap() {
  while (true) {
    int raw = 0;
    const pid_t ended = waitpid(-1, &raw, WNOHANG);
    if (ended < 0 && !status_) status_ = ExitStatus{.is_unreadable = true};
    if (ended <= 0) return ended == 0;
    if (ended == first_ && !status_) status_ = ExitStatus::FromWait(raw);
  }
}

}  // namespace reprofarm
