#include "agent/gate.h"

#include "cli/commands/commands.h"

namespace reprofarm {
namespace {

// Reads what Gate::IsOpen writes.
class GateCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "gate", .example = "An agent starts this itself."};
  }

  void Declare(Flags& flags) override {
    flags.Text("--device", "DEVICE", "", options_.device);
    flags.Text("--pci", "ADDRESS", "", options_.pci_address);
    flags.Text("--check", "COMMAND", "", options_.check);
    flags.Integer("--own", "", options_.own_processes, 0, 1);
  }

  ExitCode Run() override { return static_cast<ExitCode>(AskGate(options_)); }

 private:
  GateOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeGateCommand() { return std::make_unique<GateCommand>(); }

}  // namespace reprofarm
