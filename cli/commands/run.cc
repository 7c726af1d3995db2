#include <algorithm>
#include <iostream>

#include "base/error.h"
#include "base/format/printable.h"
#include "cli/client/device_choice.h"
#include "cli/client/retry.h"
#include "cli/client/submission.h"
#include "cli/commands/commands.h"
#include "cli/flags/report_flags.h"
#include "proto/labels.h"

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
    only_.DeclareNames(flags, "--only", "Run on this device alone, by name or id; repeatable");
    only_.DeclareLabels(flags);
    only_.DeclareFinding(flags);
    flags.Integer("--same-devices-as", "Run on the roster of this earlier run, to compare them",
                  earlier_run_, 1, INT64_MAX);
    report_.Declare(flags);
  }

  ExitCode Run() override {
    if (earlier_run_ > 0 && !only_.IsEmpty())
      throw BadInput(
          "give --only or --same-devices-as, not both; --node, --label and --finding count as "
          "--only");
    const LoadedSuite loaded = suite_.Load(/*needs_weights=*/false);
    v1::SubmitRunRequest request = suite_.Request(loaded.suite);
    const StopSignal stop;
    FarmClient client(connection_.Read());
    if (earlier_run_ > 0) TakeEarlierRoster(client, stop, request);
    if (only_.HasOnlyNames()) {
      request.mutable_only()->Add(only_.names().begin(), only_.names().end());
    } else {
      TakeChosen(WithRetries(stop, [&] { return only_.Resolve(client); }), request);
    }
    UploadTensors(client, loaded, stop);
    const v1::Report report = SubmitAndFollow(client, request, stop);
    suite_.SaveBundles(client, report);
    return report_.Deliver(report);
  }

 private:
  // Of the devices that labels match, it takes those that a whole run of the suite would.
  static void TakeChosen(const std::vector<DeviceChoice::Chosen>& chosen,
                         v1::SubmitRunRequest& request) {
    for (const auto& [device, is_named] : chosen) {
      const bool is_gone =
          device.state() == v1::DEVICE_STATE_RETIRED || (device.once() && !device.connected());
      if (!is_named && (!Selects(request.suite(), device.labels()) || is_gone)) continue;
      if (is_named || (device.state() == v1::DEVICE_STATE_IN_SERVICE && !device.is_expired())) {
        request.add_only(device.name());
      } else {
        request.add_left_out(device.name());
      }
    }
    if (request.only().empty()) {
      throw BadInput("no device with those labels is in service and selected by the suite");
    }
  }

  // A device that has since been drained or retired is left out, and `compare` reports it as
  // missing.
  void TakeEarlierRoster(FarmClient& client, const StopSignal& stop,
                         v1::SubmitRunRequest& request) const {
    const v1::Report earlier = WithRetries(stop, [&] { return client.GetReport(earlier_run_); });
    const v1::DeviceList now = WithRetries(stop, [&] { return client.ListDevices(); });
    for (const v1::Device& device : earlier.devices()) {
      const auto found = std::ranges::find(now.devices(), device.id(), &v1::Device::id);
      if (found != now.devices().end() && found->state() != v1::DEVICE_STATE_DRAINED) {
        request.add_only(device.id());
      } else {
        request.add_left_out(device.id());
        std::cerr << Cat(Printable(device.name()), " is out of service, and is left out\n");
      }
    }
    if (request.only().empty()) throw BadInput("no device of run ", earlier_run_, " is in service");
  }

  int64_t earlier_run_ = 0;
  SuiteFlags suite_;
  ConnectionFlags connection_;
  DeviceChoice only_;
  ReportFlags report_;
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace reprofarm
