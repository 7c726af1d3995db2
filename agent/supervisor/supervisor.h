// The agent's main loop. It never touches the device, so it outlives whatever the device does.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "agent/worker/worker.h"
#include "base/system/process.h"
#include "proto/rpc/credentials.h"

namespace reprofarm {

struct AgentOptions {
  Credentials credentials;
  WorkerOptions worker;
  Path state_root;
  std::string name;  // Empty for the host's name and the device's.
  std::map<std::string, std::string> labels;
  std::optional<double> cost_cap;                   // None for the device's default; 0 for no cap.
  std::optional<Duration> task_limit;               // None for one that grows with the task's cost.
  Duration idle_limit = std::chrono::seconds(30);   // An idle worker is stopped after this long.
  Duration drain_limit = std::chrono::seconds(20);  // The time to finish after a stop signal.
  std::string check;        // A shell command that must succeed before a task starts.
  bool shares_gpu = false;  // Whether to work on a GPU that another process is using.
  // With a value, the agent waits that long for work, and leaves when no more can come.
  std::optional<Duration> once_wait;
};

// Returns when stopped or, with `once_wait`, when done. Throws errors that a retry cannot fix, and
// ErrorKind::kUnavailable if the device goes out of reach, or if `once_wait` passes with the
// coordinator out of reach.
void RunAgent(const AgentOptions& options, const StopSignal& stop);

// "PREFIX-gpu-cf57fe66" or "PREFIX-mig-cf57fe66" for a UUID, and "PREFIX-avx2" for a CPU back end.
std::string DeviceName(const std::string& prefix, const std::string& device);

}  // namespace reprofarm
