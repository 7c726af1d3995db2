#include "cli/commands/commands.h"
#include "cli/report_formats.h"
#include "cli/submission.h"

namespace reprofarm {
namespace {

class RunCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "run",
            .summary = "Run a suite on the farm, and exit with its verdict",
            .example =
                "reprofarm run nightly.toml --credentials farm/operator.credentials --timeout 1h"};
  }

  void Declare(Flags& flags) override {
    suite_.Declare(flags);
    connection_.Declare(flags);
    flags.Texts("--only", "DEVICE", "Run on this device alone, by name or id; repeatable", only_);
    report_.Declare(flags);
  }

  ExitCode Run() override {
    v1::SubmitRunRequest request = suite_.Request(suite_.Load(/*needs_weights=*/false).suite);
    for (const std::string& device : only_) request.add_only(Printable(device));
    const StopSignal stop;
    FarmClient client(connection_.Read());
    return report_.Deliver(SubmitAndFollow(client, request, stop));
  }

 private:
  SuiteFlags suite_;
  ConnectionFlags connection_;
  std::vector<std::string> only_;
  ReportFlags report_;
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace reprofarm
