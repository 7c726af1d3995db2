#include "cli/client/farm_client.h"
#include "cli/commands/commands.h"
#include "cli/flags/report_flags.h"

namespace reprofarm {
namespace {

class ReportCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "report",
            .summary = "Print a run's report, and exit with its verdict",
            .example = "reprofarm report 12 --credentials farm/viewer.credentials --json"};
  }

  void Declare(Flags& flags) override {
    flags.Integer("RUN", "The run's number", run_, 1, INT64_MAX).Required();
    connection_.Declare(flags);
    report_.Declare(flags);
  }

  ExitCode Run() override {
    return report_.Deliver(FarmClient(connection_.Read()).GetReport(run_));
  }

 private:
  int64_t run_ = 0;
  ConnectionFlags connection_;
  ReportFlags report_;
};

}  // namespace

std::unique_ptr<Command> MakeReportCommand() { return std::make_unique<ReportCommand>(); }

}  // namespace reprofarm
