#include <map>

#include "base/text.h"
#include "cli/client/device_choice.h"
#include "cli/client/farm_command.h"
#include "cli/commands/commands.h"
#include "proto/enum_words.h"
#include "report/json.h"
#include "report/report_text.h"
#include "report/table.h"

namespace reprofarm {
namespace {

std::string FormatDevices(const v1::DeviceList& list, const v1::FindingList& findings) {
  if (list.devices().empty()) return "No devices to list; `reprofarm agent` starts one.\n";
  std::map<std::string, std::vector<std::string>> blamed_in;
  for (const v1::Finding& finding : findings.findings()) {
    for (const std::string& name : finding.devices()) blamed_in[name].push_back(finding.id());
  }
  std::vector<std::vector<std::string>> rows = {
      {"name", "state", "last tested", "architecture", "model", "labels"}};
  for (const v1::Device& device : list.devices()) {
    std::string state =
        device.connected() ? "connected" : "away since " + TimeText(device.last_seen());
    if (device.state() != v1::DEVICE_STATE_IN_SERVICE) state += ", " + Word(device.state());
    if (const auto ids = blamed_in.find(device.name()); ids != blamed_in.end())
      state += ", blamed in " + ListSome(ids->second, 2);
    if (!device.paused().empty()) state += ", waiting: " + device.paused();
    if (!device.drill().empty()) state += ", drill: " + device.drill();
    rows.push_back({device.name(), state,
                    device.has_last_tested() ? TimeText(device.last_tested()) : "never",
                    device.architecture(), device.model(), PairsText(device.labels())});
  }
  return FormatTable(rows);
}

class DevicesCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "devices",
            .summary = "List the farm's devices",
            .example = "reprofarm devices --credentials farm/viewer.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    choice_.DeclareNames(flags, "--device", "Only this device, by name or id; repeatable");
    choice_.DeclareLabels(flags);
    choice_.DeclareFinding(flags);
    flags.Time("--untested-for", "Only those that have finished no task for so long, such as 7d",
               untested_for_);
    flags.Switch("--all", "Retired ones too", all_);
  }

  ExitCode Call(FarmClient& client) override {
    v1::ListDevicesRequest request;
    request.set_with_retired(all_);
    request.set_untested_for_ms(untested_for_.value_or(Duration()).count());
    v1::DeviceList list = client.ListDevices(request);
    const auto format = [&](const v1::DeviceList& devices) {
      return FormatDevices(devices, client.ListFindings({}));
    };
    if (choice_.IsEmpty()) return Print(list, format);
    const std::set<std::string> ids = choice_.ResolveIds(client);
    v1::DeviceList chosen;
    for (v1::Device& device : *list.mutable_devices()) {
      if (ids.contains(device.id())) *chosen.add_devices() = std::move(device);
    }
    return Print(chosen, format);
  }

 private:
  DeviceChoice choice_;
  std::optional<Duration> untested_for_;
  bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeDevicesCommand() { return std::make_unique<DevicesCommand>(); }

}  // namespace reprofarm
