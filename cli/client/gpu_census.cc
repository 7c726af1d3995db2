#include "cli/client/gpu_census.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/error.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/devices.h"

namespace reprofarm {
namespace {

bool StartsWith(const Path& file, std::string_view start) {
  return Exists(file) && ReadFile(file, 64).starts_with(start);
}

// Classes 0x03xxxx are display and 3D controllers.
bool IsNvidiaGpu(const Path& pci_device) {
  return StartsWith(pci_device / "vendor", "0x10de") && StartsWith(pci_device / "class", "0x03");
}

// A scheduler's cgroup answers EPERM for the GPUs of other jobs.
bool IsOurGpuNode(const Path& node) {
  constexpr std::string_view kPrefix = "nvidia";
  const std::string name = node.filename().string();
  if (!name.starts_with(kPrefix) || name == kPrefix ||
      name.find_first_not_of("0123456789", kPrefix.size()) != std::string::npos) {
    return false;
  }
  const Descriptor opened(open(node.c_str(), O_RDONLY | O_CLOEXEC));
  return opened.get() >= 0 || (errno != EPERM && errno != ENXIO && errno != ENODEV);
}

int CountIn(const Path& folder, bool (*matches)(const Path&)) {
  std::error_code ignored;
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (matches(entry.path())) ++count;
  }
  return count;
}

}  // namespace

GpuHardware CountGpuHardware(const Path& root) {
  return {.on_the_bus = CountIn(root / "sys/bus/pci/devices", IsNvidiaGpu),
          .device_nodes = CountIn(root / "dev", IsOurGpuNode)};
}

GpuCensus TakeGpuCensus() {
  GpuCensus census;
  try {
    census.usable = GpusOfMigHost();
    if (census.usable.empty()) census.usable = ListGpus();
  } catch (const Error& error) {
    census.why_none = error.what();
  }
  const GpuHardware hardware = CountGpuHardware();
  const int present = std::max(hardware.on_the_bus, hardware.device_nodes);
  if (census.usable.empty() && present > 0) {
    census.untested.push_back(Cat(Count(present, "GPU"), " went untested: ", census.why_none));
  } else if (std::ssize(census.usable) < hardware.device_nodes &&
             std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) {
    census.untested.push_back(Cat("CUDA shows ", census.usable.size(), " of this machine's ",
                                  hardware.device_nodes, " GPUs; check nvidia-smi"));
  }
  return census;
}

}  // namespace reprofarm
