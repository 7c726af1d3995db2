#include "agent/programs/failures.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "base/text.h"

namespace reprofarm {
namespace {

// The exit codes of a shell, env and the dynamic loader.
constexpr int kNotExecutableCode = 126;
constexpr int kNotFoundCode = 127;
constexpr int kFirstSignalCode = 128;

bool WasKilledBy(const ExitStatus& status, int signal) {
  return status.signal == signal || status.code == kFirstSignalCode + signal;
}

// Only the last lines count, as earlier ones may be warnings that the program recovered from.
bool LastLinesMention(std::span<const std::string> log, size_t lines,
                      std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(log.last(std::min(lines, log.size())), [&](const std::string& line) {
    return std::ranges::any_of(
        phrases, [&](std::string_view phrase) { return line.find(phrase) != std::string::npos; });
  });
}

// Returns what the node lacked, or an empty text if nothing points to the node.
std::string_view FindShortage(const ExitStatus& status, std::span<const std::string> log) {
  constexpr size_t kErrorLines = 3;
  constexpr std::string_view kNotInstalled = "it, or something that it needs, is not installed";
  constexpr std::string_view kSizeLimit = "it met the limit on a file's size";
  if (WasKilledBy(status, SIGXFSZ)) return kSizeLimit;
  if (status.code == kNotFoundCode || status.code == kNotExecutableCode) return kNotInstalled;
  // A program that crashed printed no reason, unless it aborted on an exception.
  if (status.code == 0 && status.signal != SIGABRT) return "";
  if (LastLinesMention(log, kErrorLines, {"File too large"})) return kSizeLimit;
  if (LastLinesMention(log, kErrorLines, {"No space left on device", "Disk quota exceeded"})) {
    return "a disk is full";
  }
  if (LastLinesMention(log, kErrorLines,
                       {"MemoryError", "std::bad_alloc", "Cannot allocate memory",
                        "CUDA out of memory", "CUDA error: out of memory"})) {
    return "it ran out of memory";
  }
  return LastLinesMention(log, 1, {"No module named", "can't open file"}) ? kNotInstalled : "";
}

}  // namespace

v1::Problem ClassifyExit(const ExitStatus& status, std::span<const std::string> log) {
  v1::Problem problem;
  if (WasKilledBy(status, SIGKILL)) {
    problem.set_kind(v1::PROBLEM_KIND_INTERRUPTED);
    problem.set_reason(Cat(status.Describe(), ", as when its node is out of memory"));
  } else if (const std::string_view shortage = FindShortage(status, log); !shortage.empty()) {
    problem.set_kind(v1::PROBLEM_KIND_SKIPPED);
    problem.set_reason(Cat(status.Describe(), ", as ", shortage));
  } else {
    problem.set_kind(v1::PROBLEM_KIND_FAILED);
    problem.set_reason(status.Describe());
  }
  return problem;
}

bool IsDiskFull(const Path& folder) {
  constexpr uintmax_t kLeastFreeBytes = 1 << 20;
  std::error_code ignored;
  if (std::filesystem::space(folder, ignored).available < kLeastFreeBytes) return true;

  // Only a write shows that a quota is used up.
  const Path trial = folder / "trial";
  const std::string block(size_t{64} << 10, 'x');
  const Descriptor file(open(trial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  const bool has_failed = file.get() < 0 || write(file.get(), block.data(), block.size()) < 0;
  const bool is_full = has_failed && (errno == ENOSPC || errno == EDQUOT);
  unlink(trial.c_str());
  return is_full;
}

}  // namespace reprofarm
