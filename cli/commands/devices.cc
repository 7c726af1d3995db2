#include <iostream>

#include "cli/commands/commands.h"
#include "cli/farm_client.h"
#include "cli/terminal.h"
#include "proto/json.h"
#include "proto/report_text.h"

namespace reprofarm {
namespace {

std::string FormatDevices(const v1::DeviceList& list) {
  if (list.devices().empty()) return "No devices yet; start one with `reprofarm agent`.\n";
  std::vector<std::vector<std::string>> rows = {
      {"name", "state", "architecture", "model", "labels"}};
  for (const v1::Device& device : list.devices()) {
    std::string state =
        device.connected() ? "connected" : "away since " + TimeText(device.last_seen());
    if (!device.drill().empty()) state += ", drill: " + device.drill();
    rows.push_back(
        {device.name(), state, device.architecture(), device.model(), PairsText(device.labels())});
  }
  return FormatTable(rows);
}

class DevicesCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "devices",
            .summary = "List the farm's devices",
            .example = "reprofarm devices --credentials farm/viewer.credentials"};
  }

  void Declare(Flags& flags) override {
    connection_.Declare(flags);
    flags.Json(json_);
  }

  ExitCode Run() override {
    const v1::DeviceList list = FarmClient(connection_.Read()).ListDevices();
    std::cout << (json_ ? JsonText(list) : FormatDevices(list));
    return ExitCode::kPass;
  }

 private:
  ConnectionFlags connection_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeDevicesCommand() { return std::make_unique<DevicesCommand>(); }

}  // namespace reprofarm
