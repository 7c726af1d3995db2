#include "cli/client/farm_command.h"
#include "cli/commands/commands.h"
#include "report/finding_terminal.h"

namespace reprofarm {
namespace {

class CloseCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "close",
            .summary = "Close a finding; a run that shows its cause again opens a new one",
            .example =
                "reprofarm close 12-1 --reason 'card replaced' --credentials "
                "farm/operator.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    DeclareFinding(flags, request_);
    DeclareNote(flags, *request_.mutable_note());
  }

  ExitCode Call(FarmClient& client) override {
    return Print(client.CloseFinding(request_), FormatFinding);
  }

 private:
  v1::FindingRequest request_;
};

}  // namespace

std::unique_ptr<Command> MakeCloseCommand() { return std::make_unique<CloseCommand>(); }

}  // namespace reprofarm
