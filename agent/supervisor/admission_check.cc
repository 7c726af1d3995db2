#include "agent/supervisor/admission_check.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "agent/programs/process_tree.h"
#include "base/error.h"
#include "base/format/quantities.h"
#include "kernels/vendor/nvml.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

constexpr Duration kAnswerLimit = 30s;
constexpr Duration kAnswerLife = 2s;
// These are codes that a site's check is unlikely to use.
constexpr int kBusyCode = 201;
constexpr int kMemoryInUseCode = 202;

std::string ReasonOf(const std::optional<ExitStatus>& status) {
  if (!status) return Cat("its checks gave no answer in ", FormatDuration(kAnswerLimit));
  if (status->code == kBusyCode) return "another process is using its GPU";
  if (status->code == kMemoryInUseCode)
    return "a process that it cannot see holds its GPU's memory";
  return status->Succeeded() ? "" : "its site check " + status->Describe();
}

}  // namespace

bool AdmissionCheck::Admits(bool has_worker) {
  if (options_.pci_address.empty() && options_.check.empty()) return true;
  const auto now = SteadyClock::now();
  if (!child_) {
    if (now < until_) return reason_.empty();
    std::vector<std::string> arguments = {"admission-check", Cat("--device=", options_.device),
                                          Cat("--own=", has_worker ? 1 : 0)};
    if (!options_.pci_address.empty()) arguments.push_back(Cat("--pci=", options_.pci_address));
    if (!options_.check.empty()) arguments.push_back(Cat("--check=", options_.check));
    child_.emplace(arguments);
    until_ = now + kAnswerLimit;
  }
  const std::optional<ExitStatus> status = child_->Wait(0ms);
  if (!status && now < until_) return false;
  EndChild();
  reason_ = ReasonOf(status);
  until_ = now + kAnswerLife;
  return reason_.empty();
}

void AdmissionCheck::EndChild() {
  if (!child_) return;
  child_->Terminate();
  child_->Wait(1s);
  child_.reset();
}

int RunAdmissionCheck(const AdmissionOptions& options) {
  if (const auto card = NvidiaCard::Open(options.pci_address, options.device)) {
    const CardReading reading = card->Read();
    if (reading.ListsOthers(options.own_processes)) return kBusyCode;
    if (reading.HasUnlistedUser(options.own_processes)) return kMemoryInUseCode;
  }
  if (options.check.empty()) return 0;
  const StopSignal stop;
  prctl(PR_SET_PDEATHSIG, SIGTERM);  // If the agent dies, SIGTERM leaves time to clean up.
  ProcessTree check({.argv = {"/bin/sh", "-c", options.check},
                     .variables = {{"REPROFARM_DEVICE", options.device}},
                     .folder = "."});
  std::array<char, 4096> buffer{};
  for (int log = check.log(); check.Reap() && !check.status() && !stop.Raised();) {
    if (!WaitReadable({log}, 5ms)) continue;
    const ssize_t count = read(log, buffer.data(), buffer.size());
    if (count <= 0 || write(STDERR_FILENO, buffer.data(), count) < 0) log = -1;
  }
  constexpr int kSignalled = 128;  // As a shell reports it.
  const ExitStatus status = check.status().value_or(ExitStatus{.signal = SIGTERM});
  if (status.is_unreadable) throw Error(ErrorKind::kInternal, "--check ", status.Describe());
  return status.signal == 0 ? status.code : kSignalled + status.signal;
}

}  // namespace reprofarm
