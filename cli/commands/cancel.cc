#include "base/text.h"
#include "cli/client/farm_command.h"
#include "cli/commands/commands.h"
#include "proto/enum_words.h"

namespace reprofarm {
namespace {

std::string FormatEnd(const v1::Run& run) {
  return Cat("Run ", run.id(),
             run.state() == v1::RUN_STATE_CANCELLED ? " is cancelled" : " had finished already",
             ", with ", run.tasks_done(), " of ", Count(run.tasks(), "task"),
             " done: ", Word(run.verdict()), ".\n");
}

class CancelCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "cancel",
            .summary = "End a run now; it keeps its results and findings, and never passes",
            .example = "reprofarm cancel 12 --credentials farm/operator.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    flags.Integer("RUN", "The run's number", run_, 1, INT64_MAX).Required();
  }

  ExitCode Call(FarmClient& client) override { return Print(client.CancelRun(run_), FormatEnd); }

 private:
  int64_t run_ = 0;
};

}  // namespace

std::unique_ptr<Command> MakeCancelCommand() { return std::make_unique<CancelCommand>(); }

}  // namespace reprofarm
