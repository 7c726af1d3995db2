#include "agent/gate.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "kernels/vendor/nvml.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

constexpr Duration kAnswerLimit = 30s;
constexpr Duration kAnswerLife = 2s;
constexpr int kBusyCode = 201;  // One that a site's check is unlikely to use.

std::string ReasonOf(const std::optional<ExitStatus>& status) {
  if (!status) return Cat("its checks gave no answer in ", FormatDuration(kAnswerLimit));
  if (status->code == kBusyCode) return "another process is using its GPU";
  return status->code == 0 && status->signal == 0 ? "" : "its site check " + status->Describe();
}

}  // namespace

bool Gate::IsOpen(bool has_worker) {
  if (options_.pci_address.empty() && options_.check.empty()) return true;
  const auto now = SteadyClock::now();
  if (!child_) {
    if (now < until_) return reason_.empty();
    std::vector<std::string> arguments = {"gate", Cat("--device=", options_.device),
                                          Cat("--own=", has_worker ? 1 : 0)};
    if (!options_.pci_address.empty()) arguments.push_back(Cat("--pci=", options_.pci_address));
    if (!options_.check.empty()) arguments.push_back(Cat("--check=", options_.check));
    child_.emplace(arguments);
    until_ = now + kAnswerLimit;
  }
  const std::optional<ExitStatus> status = child_->Wait(0ms);
  if (!status && now < until_) return false;
  child_.reset();
  reason_ = ReasonOf(status);
  until_ = now + kAnswerLife;
  return reason_.empty();
}

int AskGate(const GateOptions& options) {
  if (const auto card = NvidiaCard::Open(options.pci_address)) {
    if (card->Read().processes > options.own_processes) return kBusyCode;
  }
  if (options.check.empty()) return 0;
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  setenv("REPROFARM_DEVICE", options.device.c_str(), /*overwrite=*/1);
  execl("/bin/sh", "sh", "-c", options.check.c_str(), nullptr);
  throw Error(ErrorKind::kInternal, "cannot start /bin/sh: ", SystemError());
}

}  // namespace reprofarm
