#include "agent/programs/process_tree.h"

#include <csignal>
#include <cstdlib>

#include "tests/support.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

// Each test runs in a process of its own, since it changes how all children end.
void ExitWithZeroIfItFailedUnread(const std::optional<ExitStatus>& status) {
  std::_Exit(status && status->is_unreadable && !status->Succeeded() ? 0 : 1);
}

TEST(ExitStatusDeathTest, AProgramWhoseStatusIsLostHasFailed) {
  const auto run = [] {
    std::signal(SIGCHLD, SIG_IGN);
    ProcessTree tree({.argv = {"true"}, .folder = "."});
    while (tree.Reap()) WaitReadable({}, 1ms);
    ExitWithZeroIfItFailedUnread(tree.status());
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

TEST(ExitStatusDeathTest, AChildWhoseStatusIsLostHasFailed) {
  const auto run = [] {
    std::signal(SIGCHLD, SIG_IGN);
    // The child runs no test. LeakSanitizer cannot work there, as it also needs a child's status.
    setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
    ExitWithZeroIfItFailedUnread(ChildProcess({"--gtest_filter=-*"}).Wait(60s));
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace reprofarm
