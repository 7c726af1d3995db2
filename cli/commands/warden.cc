#include "agent/programs/warden.h"

#include "cli/commands/commands.h"

namespace reprofarm {
namespace {

class WardenCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "warden", .example = "An agent starts this itself."};
  }

  void Declare(Flags& /*flags*/) override {}

  ExitCode Run() override {
    RunWarden();
    return ExitCode::kPass;
  }
};

}  // namespace

std::unique_ptr<Command> MakeWardenCommand() { return std::make_unique<WardenCommand>(); }

}  // namespace reprofarm
