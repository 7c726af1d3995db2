#include "base/text.h"
#include "cli/client/farm_command.h"
#include "cli/commands/commands.h"
#include "replay/bundle_file.h"
#include "report/advice.h"
#include "report/finding_terminal.h"

namespace reprofarm {
namespace {

std::string FormatInFull(v1::Finding finding) {
  finding.set_next_step(NextStepBesideExplanation(finding));
  if (!finding.has_explanation()) return FormatFinding(finding);
  return Cat(FormatFinding(finding), '\n', FormatExplanation(finding.explanation()));
}

class ExplainCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {
        .name = "explain",
        .summary = "Show where a finding's sides first differ, and who is wrong",
        .example =
            "reprofarm explain 12-1 --credentials farm/operator.credentials --bundle 12-1.bundle"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    DeclareFinding(flags, request_);
    flags.Text("--bundle", "FILE",
               "Also write a bundle for `reprofarm replay`; needs the operator's token", bundle_);
  }

  ExitCode Call(FarmClient& client) override {
    const v1::Finding finding = client.GetFinding(request_);
    if (!bundle_.empty()) WriteBundle(bundle_, client.GetBundle(request_));
    return Print(finding, FormatInFull);
  }

 private:
  v1::FindingRequest request_;
  std::string bundle_;
};

}  // namespace

std::unique_ptr<Command> MakeExplainCommand() { return std::make_unique<ExplainCommand>(); }

}  // namespace reprofarm
