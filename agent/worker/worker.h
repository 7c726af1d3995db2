// The worker: the one process of an agent that touches the device.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace reprofarm {

struct WorkerOptions {
  std::string device;
  std::vector<std::string> model_roots;
  std::vector<std::string> pull_patterns;
  std::string uploads;       // The folder of the files that cases name.
  std::string programs;      // An internal::Programs, in protobuf's text format.
  std::string scratch;       // Each device has a folder here for the programs' outputs.
  int64_t memory_limit = 0;  // In bytes; none if 0.
  std::string drill;

  // The command line that runs a worker with these options.
  std::vector<std::string> Arguments() const;
};

// Serves the supervisor that started this process, until it closes the channel.
void RunWorker(const WorkerOptions& options);

}  // namespace reprofarm
