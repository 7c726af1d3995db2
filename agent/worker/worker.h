// The worker: the one process of an agent that touches the device.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proto/task.pb.h"

namespace reprofarm {

struct WorkerOptions {
  std::string device;
  std::vector<std::string> model_roots;
  std::vector<std::string> pull_patterns;
  std::string uploads;       // The folder of the files that cases name.
  std::string programs;      // An internal::Programs, in protobuf's text format.
  std::string scratch;       // Each device has a folder here for the programs' outputs.
  int64_t memory_limit = 0;  // In bytes; none if 0.
  std::string emulated;      // The architecture whose tensor cores a CPU emulates, if any.
  std::string drill;

  // The command line that runs a worker with these options.
  std::vector<std::string> Arguments() const;
};

// The worker's exit code. All but the first say why it could not open its device.
enum class WorkerExit {
  kServed = 0,
  kDeviceFailed = 10,
  kDeviceInUse = 11,
  kDeviceOutOfReach = 12
};

// A GPU in exclusive-process mode admits one context, so the worker gives up its own before it runs
// a user's program. It can take no task after that one.
inline bool ReleasesGpuFor(const v1::Task& task, bool is_gpu) {
  return is_gpu && task.spec().has_command();
}

// Serves the supervisor that started this process, until it closes the channel.
WorkerExit RunWorker(const WorkerOptions& options);

}  // namespace reprofarm
