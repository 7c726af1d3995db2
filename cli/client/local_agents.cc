#include "cli/client/local_agents.h"

#include <algorithm>

#include "base/error.h"
#include "base/format/quantities.h"
#include "cli/progress_line.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

constexpr Duration kConnectLimit = 3min;
// Agents are matched by this label, as a name gets a suffix if the history has it for another
// device.
constexpr const char* kDeviceLabel = "local-device";

}  // namespace

LocalAgents::LocalAgents(const Options& options)
    : shared_arguments_{"agent",         "--quiet",
                        "--share-gpu",   "--drain-time=1ms",
                        "--credentials", options.credentials.string(),
                        "--state",       options.state.string()} {
  for (const Path& root : options.model_roots)
    shared_arguments_.push_back("--models=" + root.string());
  if (!options.config.empty()) shared_arguments_.push_back("--config=" + options.config.string());
  if (options.cost_cap) shared_arguments_.push_back("--cost-cap=" + Fixed(*options.cost_cap, 0));
  if (options.memory_limit > 0)
    shared_arguments_.push_back(Cat("--memory-limit=", options.memory_limit));
}

LocalAgents::~LocalAgents() {
  for (auto& [device, agent] : agents_) agent.Terminate();
  for (auto& [device, agent] : agents_) agent.Wait(10s);
}

void LocalAgents::Start(const std::string& device) {
  std::vector<std::string> arguments = shared_arguments_;
  arguments.insert(arguments.end(), {"--device", device, "--name", device, "--label",
                                     Cat(kDeviceLabel, '=', device)});
  agents_.try_emplace(device, arguments);
}

LocalAgents::Arrivals LocalAgents::WaitUntilConnected(FarmClient& client, const StopSignal& stop) {
  ProgressLine line;
  const auto deadline = SteadyClock::now() + kConnectLimit;
  std::map<std::string, std::string> names;
  const auto is_settled = [&](auto& entry) {
    return names.contains(entry.first) || entry.second.Wait(0ms);
  };
  while (!std::ranges::all_of(agents_, is_settled) && SteadyClock::now() < deadline) {
    if (stop.Wait(30ms)) throw Error(ErrorKind::kUnavailable, "stopped before the run began");
    line.Show(Cat("starting agents: ", names.size(), " of ", agents_.size()));
    const v1::DeviceList list = client.ListDevices();
    for (const v1::Device& device : list.devices()) {
      if (device.connected() && device.labels().contains(kDeviceLabel)) {
        names[device.labels().at(kDeviceLabel)] = device.name();
      }
    }
  }

  Arrivals arrivals;
  for (auto& [device, agent] : agents_) {
    if (names.contains(device)) {
      arrivals.names.push_back(names[device]);
      continue;
    }
    const std::optional<ExitStatus> status = agent.Wait(0ms);
    arrivals.failures.push_back(Cat(device, " went untested: its agent ",
                                    status ? status->Describe() : "did not connect in time"));
  }
  std::erase_if(agents_, [&](const auto& entry) { return !names.contains(entry.first); });
  return arrivals;
}

bool LocalAgents::AnyHasExited() {
  return std::ranges::any_of(agents_,
                             [](auto& entry) { return entry.second.Wait(0ms).has_value(); });
}

}  // namespace reprofarm
