#include "agent/programs/program_monitor.h"

#include "cli/commands/commands.h"

namespace reprofarm {
namespace {

class ProgramMonitorCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "program-monitor", .example = "An agent starts this itself."};
  }

  void Declare(Flags& /*flags*/) override {}

  ExitCode Run() override {
    RunProgramMonitor();
    return ExitCode::kPass;
  }
};

}  // namespace

std::unique_ptr<Command> MakeProgramMonitorCommand() {
  return std::make_unique<ProgramMonitorCommand>();
}

}  // namespace reprofarm
