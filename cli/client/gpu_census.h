// Finds which of the host's GPUs can be tested, and which cannot.
#pragma once

#include <string>
#include <vector>

#include "base/system/files.h"

namespace reprofarm {

struct GpuCensus {
  std::vector<std::string> usable;    // UUIDs, in the order of cuda:N.
  std::vector<std::string> untested;  // Why some that are present cannot be used.
  std::string why_none;               // Set if none is usable.
};

GpuCensus TakeGpuCensus();

// NVIDIA GPUs as the kernel shows them below `root`, which needs no working CUDA.
struct GpuHardware {
  int on_the_bus = 0;    // In a container, these may be the host's and out of its reach.
  int device_nodes = 0;  // The /dev/nvidiaN that this process is not barred from.
};
GpuHardware CountGpuHardware(const Path& root = "/");

}  // namespace reprofarm
