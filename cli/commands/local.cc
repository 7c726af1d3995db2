#include <algorithm>
#include <iostream>

#include "base/log.h"
#include "base/net/address.h"
#include "cli/client/gpu_census.h"
#include "cli/client/local_agents.h"
#include "cli/client/submission.h"
#include "cli/commands/commands.h"
#include "cli/config/agent_config.h"
#include "cli/flags/device_flags.h"
#include "cli/flags/report_flags.h"
#include "coordinator/server/coordinator.h"
#include "dashboard/status_page.h"
#include "kernels/devices.h"

namespace reprofarm {
namespace {

constexpr const char* kFreeLoopbackPort = "127.0.0.1:0";

class LocalCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "local",
            .summary = "Run a suite on every GPU and CPU back end of this machine",
            .example = "reprofarm local --serve"};
  }

  void Declare(Flags& flags) override {
    suite_.Declare(flags);
    flags.Texts("--device", "DEVICE", "Test this device and no others; repeatable", devices_);
    flags.Text("--config", "FILE", "Lists the programs that the suite's [[command]] may run",
               config_);
    DeclareCostCap(flags, cost_cap_);
    DeclareMemoryLimit(flags, memory_limit_);
    flags.Text("--data", "DIR", "Keep the history here", data_);
    flags.Switch("--serve", "Keep the status page up until interrupted", serve_);
    flags.HostAndPort("--http", "For --serve (default: a free port on loopback)", http_);
    flags.Switch("--public-status", "For --serve: show the page to anyone, with no token",
                 is_public_);
    report_.Declare(flags);
  }

  ExitCode Run() override {
    if (http_ && !serve_) throw BadInput("--http needs --serve");
    if (is_public_ && !serve_) throw BadInput("--public-status needs --serve");
    // This reports its errors once, before any agent starts.
    if (!config_.empty()) ReadAgentConfig(config_);
    const LoadedSuite loaded = suite_.Load(/*needs_weights=*/true);
    const StopSignal stop;
    SetUpLog("local", Severity::kWarning);
    std::optional<TemporaryFolder> scratch;
    const Path data = data_.empty() ? scratch.emplace().path() : Path(data_);
    Coordinator coordinator({.data = data, .listen = Address::Parse(kFreeLoopbackPort)});
    std::optional<HttpServer> page;
    std::string link;
    if (serve_) {
      page.emplace(http_.value_or(Address::Parse(kFreeLoopbackPort)));
      ServeStatusPage(*page, coordinator, is_public_);
      const Path viewer = coordinator.folder().CredentialsFile(v1::ROLE_VIEWER);
      link = is_public_ ? Cat("http://", page->address().Text(), '/')
                        : SignInLink(*page, Credentials::Read(viewer).token);
      std::cerr << Cat("The status page is at ", link, '\n');
    }

    const ExitCode code = report_.Deliver(RunSuite(loaded, coordinator, data, stop));
    if (page) std::cerr << Cat("Still serving ", link, " until you press Ctrl-C\n");
    while (page && !stop.Wait(Duration::max())) {
    }
    return code;
  }

 private:
  v1::Report RunSuite(const LoadedSuite& loaded, const Coordinator& coordinator, const Path& data,
                      const StopSignal& stop) {
    v1::SubmitRunRequest request = suite_.Request(loaded.suite);
    LocalAgents agents({.credentials = coordinator.folder().CredentialsFile(v1::ROLE_AGENT),
                        .state = data / "agents",
                        .config = config_,
                        .model_roots = loaded.model_roots,
                        .cost_cap = cost_cap_,
                        .memory_limit = memory_limit_});
    for (const std::string& device : ChooseDevices(request)) agents.Start(device);

    FarmClient client(Credentials::Read(coordinator.folder().CredentialsFile(v1::ROLE_OPERATOR)));
    const LocalAgents::Arrivals arrivals = agents.WaitUntilConnected(client, stop);
    if (arrivals.names.empty() || (!devices_.empty() && !arrivals.failures.empty())) {
      throw Error(ErrorKind::kNotFound, Join(arrivals.failures, "; "));
    }
    std::cerr << Cat("Testing ", Join(arrivals.names, ", "), '\n');
    request.mutable_only()->Add(arrivals.names.begin(), arrivals.names.end());
    request.set_shares_processor(true);
    request.mutable_untested()->Add(arrivals.failures.begin(), arrivals.failures.end());
    UploadTensors(client, loaded, stop);
    v1::Report report =
        SubmitAndFollow(client, request, stop, [&] { return agents.AnyHasExited(); });
    suite_.SaveBundles(client, report);
    return report;
  }

  // Notes in the request the GPUs that are present and cannot be tested.
  std::vector<std::string> ChooseDevices(v1::SubmitRunRequest& request) const {
    if (!devices_.empty()) return devices_;
    const GpuCensus census = TakeGpuCensus();
    request.mutable_untested()->Add(census.untested.begin(), census.untested.end());
    if (census.usable.empty()) std::cerr << Cat("No GPU is tested: ", census.why_none, '\n');
    std::vector<std::string> devices;
    while (devices.size() < census.usable.size()) devices.push_back(Cat("cuda:", devices.size()));
    std::ranges::copy(CpuDevices(), std::back_inserter(devices));
    return devices;
  }

  SuiteFlags suite_;
  std::vector<std::string> devices_;
  std::optional<double> cost_cap_;
  int64_t memory_limit_ = 0;
  std::string config_;
  std::string data_;
  bool serve_ = false;
  bool is_public_ = false;
  std::optional<Address> http_;
  ReportFlags report_;
};

}  // namespace

std::unique_ptr<Command> MakeLocalCommand() { return std::make_unique<LocalCommand>(); }

}  // namespace reprofarm
