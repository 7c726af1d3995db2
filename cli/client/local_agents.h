// The agent processes that `local` starts. The destructor stops them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/system/process.h"
#include "cli/client/farm_client.h"

namespace reprofarm {

class LocalAgents {
 public:
  struct Options {
    Path credentials;
    Path state;
    Path config;  // None if empty.
    std::vector<Path> model_roots;
    std::optional<double> cost_cap;
    int64_t memory_limit = 0;  // For each agent, in bytes; none if 0.
  };

  struct Arrivals {
    std::vector<std::string> names;     // Of the devices that connected.
    std::vector<std::string> failures;  // A sentence for each that did not.
  };

  explicit LocalAgents(const Options& options);
  LocalAgents(const LocalAgents&) = delete;
  LocalAgents& operator=(const LocalAgents&) = delete;
  ~LocalAgents();

  void Start(const std::string& device);
  // Waits for each agent to connect or to exit, and forgets those that did not connect.
  Arrivals WaitUntilConnected(FarmClient& client, const StopSignal& stop);
  bool AnyHasExited();

 private:
  std::vector<std::string> shared_arguments_;
  std::map<std::string, ChildProcess> agents_;  // By device.
};

}  // namespace reprofarm
