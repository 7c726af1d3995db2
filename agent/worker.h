// The worker: the one process of an agent that touches the device.
#pragma once

#include <string>
#include <vector>

namespace reprofarm {

struct WorkerOptions {
  std::string device;
  std::vector<std::string> model_roots;
  std::string drill;

  // The command line that runs a worker with these options.
  std::vector<std::string> Arguments() const;
};

// Serves the supervisor that started this process, until it closes the channel.
void RunWorker(const WorkerOptions& options);

}  // namespace reprofarm
