#include <algorithm>

#include "base/text.h"
#include "cli/client/device_choice.h"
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
  for (const v1::Finding& finding : ByUrgency({list.findings().begin(), list.findings().end()})) {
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
  void DeclareOwn(Flags& flags) override {
    choice_.DeclareNames(flags, "--device", "Only those about this device; repeatable");
    choice_.DeclareLabels(flags);
    flags.Switch("--all", "Closed ones too", all_);
  }

  ExitCode Call(FarmClient& client) override {
    v1::ListFindingsRequest request;
    request.set_with_closed(all_);
    v1::FindingList list = client.ListFindings(request);
    if (choice_.IsEmpty()) return Print(list, FormatFindings);
    const std::set<std::string> ids = choice_.ResolveIds(client);
    const auto is_chosen = [&](const v1::Suspect& it) { return ids.contains(it.device_id()); };
    v1::FindingList chosen;
    for (v1::Finding& finding : *list.mutable_findings()) {
      if (std::ranges::any_of(finding.suspects(), is_chosen))
        *chosen.add_findings() = std::move(finding);
    }
    return Print(chosen, FormatFindings);
  }

 private:
  DeviceChoice choice_;
  bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeFindingsCommand() { return std::make_unique<FindingsCommand>(); }

}  // namespace reprofarm
