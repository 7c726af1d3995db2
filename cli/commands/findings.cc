#include "base/text.h"
#include "cli/client/farm_command.h"
#include "cli/commands/commands.h"
#include "proto/enum_words.h"
#include "report/finding_text.h"
#include "report/json.h"
#include "report/table.h"

namespace reprofarm {
namespace {

std::string FormatFindings(const v1::FindingList& list) {
  if (list.findings().empty()) return "No findings.\n";
  std::vector<std::vector<std::string>> rows = {
      {"finding", "kind", "devices", "first seen", "last seen", "state", "cases"}};
  for (const v1::Finding& finding : list.findings()) {
    rows.push_back({finding.id(), Word(finding.kind()),
                    finding.devices().empty() ? "-" : ListSome(finding.devices(), 3),
                    TimeText(finding.first_seen()), TimeText(finding.last_seen()),
                    FindingStatusText(finding), CasesText(finding)});
  }
  return FormatTable(rows);
}

class FindingsCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "findings",
            .summary = "List the open findings of all runs",
            .example = "reprofarm findings --credentials farm/viewer.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override { flags.Switch("--all", "Closed ones too", all_); }

  ExitCode Call(FarmClient& client) override {
    v1::ListFindingsRequest request;
    request.set_with_closed(all_);
    return Print(client.ListFindings(request), FormatFindings);
  }

 private:
  bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeFindingsCommand() { return std::make_unique<FindingsCommand>(); }

}  // namespace reprofarm
