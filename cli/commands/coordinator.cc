#include "coordinator/server/coordinator.h"

#include "base/log.h"
#include "base/net/address.h"
#include "base/system/process.h"
#include "cli/commands/commands.h"
#include "cli/config/coordinator_config.h"
#include "dashboard/status_page.h"

namespace reprofarm {
namespace {

constexpr const char* kDefaultListen = "0.0.0.0:7420";
constexpr const char* kDefaultHttp = "127.0.0.1:7421";
constexpr int64_t kEnoughDescriptors = 8192;

class CoordinatorCommand final : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "coordinator",
        .summary = "Serve agents, runs and the status page",
        .example = "reprofarm coordinator --data farm --listen 0.0.0.0:7420 --http 127.0.0.1:7421"};
  }

  void Declare(Flags& flags) override {
    flags.Text("--data", "DIR", "For the database and the credentials; on a local disk", data_)
        .Required();
    flags.HostAndPort("--listen", "For agents and commands; port 0 takes a free one", listen_)
        .Default(kDefaultListen);
    flags.HostAndPort("--advertise", "The address to write into the credentials", advertise_);
    flags.HostAndPort("--http", "For the status page", http_).Default(kDefaultHttp);
    flags.Switch("--public-status", "Show the page to anyone, with no token", is_public_);
    flags.Time("--lease-time", "How long an agent may be silent", lease_).Default("30s");
    flags.Time("--roster-expiry", "How long an absent device is still expected", roster_expiry_)
        .Default("7d");
    flags.Time("--keep", "How long single results are kept; reports and findings stay", keep_)
        .Default("90d");
    flags.Text("--config", "FILE", "Lists the webhooks", config_);
    flags.Text("--certificate", "FILE", "The site's own, for the host of --advertise",
               certificate_);
    flags.Text("--key", "FILE", "Its private key", key_);
    flags.Text("--authority", "FILE", "The root certificate that it leads to", authority_);
    flags.Text("--tokens", "DIR", "Take the tokens from the files agent, viewer and operator here",
               tokens_);
  }

  ExitCode Run() override {
    const StopSignal stop;
    SetUpLog("coordinator", Severity::kInfo);
    const CoordinatorOptions options = Options();
    if (const int64_t limit = RaiseDescriptorLimit(); limit < kEnoughDescriptors) {
      LogWarning("each agent takes an open file, and the limit is ", limit,
                 "; for a larger fleet, raise it with `ulimit -Hn` or LimitNOFILE=");
    }

    // The page's port is taken first, so that credentials appear only if both ports were free.
    std::optional<Coordinator> coordinator;
    HttpServer page(http_.value_or(Address::Parse(kDefaultHttp)));
    coordinator.emplace(options);
    ServeStatusPage(page, *coordinator, is_public_);
    LogInfo("agents and commands connect to ", coordinator->address().Text(),
            " with the credentials in ", data_);
    LogInfo("the status page is at http://", page.address().Text(), '/',
            is_public_ ? "" : " and its password is the token in viewer.credentials");
    while (!stop.Wait(Duration::max())) {
    }
    return ExitCode::kPass;
  }

 private:
  CoordinatorOptions Options() const {
    CoordinatorOptions options{
        .data = data_,
        .listen = listen_.value_or(Address::Parse(kDefaultListen)),
        .advertise = advertise_,
        .tokens = tokens_,
        .webhooks = config_.empty() ? std::vector<Webhook>() : ReadCoordinatorConfig(config_)};
    options.times.lease = lease_.value_or(options.times.lease);
    options.times.roster_expiry = roster_expiry_.value_or(options.times.roster_expiry);
    options.times.keep = keep_.value_or(options.times.keep);
    if (certificate_.empty() != key_.empty() || key_.empty() != authority_.empty()) {
      throw BadInput("give --certificate, --key and --authority together");
    }
    if (!certificate_.empty()) options.certificate = {authority_, certificate_, key_};
    return options;
  }

  std::string data_;
  std::optional<Address> listen_;
  std::optional<Address> advertise_;
  std::optional<Address> http_;
  bool is_public_ = false;
  std::optional<Duration> lease_;
  std::optional<Duration> roster_expiry_;
  std::optional<Duration> keep_;
  std::string config_;
  std::string certificate_;
  std::string key_;
  std::string authority_;
  std::string tokens_;
};

}  // namespace

std::unique_ptr<Command> MakeCoordinatorCommand() { return std::make_unique<CoordinatorCommand>(); }

}  // namespace reprofarm
