#include "agent/supervisor/admission_check.h"

#include "cli/commands/commands.h"

namespace reprofarm {
namespace {

// The internal command that AdmissionCheck::Admits starts. Its flags must match those passed there.
class AdmissionCheckCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "admission-check", .example = "An agent starts this itself."};
  }

  void Declare(Flags& flags) override {
    flags.Text("--device", "DEVICE", "", options_.device);
    flags.Text("--pci", "ADDRESS", "", options_.pci_address);
    flags.Text("--check", "COMMAND", "", options_.check);
    flags.Integer("--own", "", options_.own_processes, 0, 1);
  }

  ExitCode Run() override { return static_cast<ExitCode>(RunAdmissionCheck(options_)); }

 private:
  AdmissionOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeAdmissionCheckCommand() {
  return std::make_unique<AdmissionCheckCommand>();
}

}  // namespace reprofarm
