#include "agent/worker/worker.h"

#include "cli/commands/commands.h"
#include "cli/flags/device_flags.h"

namespace reprofarm {
namespace {

// The internal command that runs a worker. Its flags must match WorkerOptions::Arguments.
class WorkerCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "worker", .example = "An agent starts this itself."};
  }

  void Declare(Flags& flags) override {
    flags.Text("--device", "DEVICE", "", options_.device).Required();
    flags.Texts("--models", "DIR", "", options_.model_roots);
    flags.Texts("--pull", "PATTERN", "", options_.pull_patterns);
    flags.Text("--uploads", "DIR", "", options_.uploads);
    flags.Text("--programs", "TEXT", "", options_.programs);
    flags.Text("--scratch", "DIR", "", options_.scratch).Required();
    DeclareMemoryLimit(flags, options_.memory_limit);
    flags.Text("--emulate", "ARCHITECTURE", "", options_.emulated);
    flags.Text("--inject", "FAULT", "", options_.drill);
  }

  ExitCode Run() override { return static_cast<ExitCode>(RunWorker(options_)); }

 private:
  WorkerOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeWorkerCommand() { return std::make_unique<WorkerCommand>(); }

}  // namespace reprofarm
