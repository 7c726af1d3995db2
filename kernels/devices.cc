#include "kernels/devices.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "base/error.h"
#include "kernels/cpu/simd_backend.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/reference/reference_backend.h"
#include "kernels/vendor/nvml.h"

namespace reprofarm {
namespace {

constexpr const char* kVisibleDevices = "CUDA_VISIBLE_DEVICES";

bool NamesGpu(std::string_view device) {
  return device.starts_with("cuda:") || device.starts_with("GPU-") || device.starts_with("MIG-");
}

}  // namespace

std::vector<std::string> GpusOfMigHost() {
  std::vector<std::string> present = ListSlicesAndWholeCards();
  const char* visible = std::getenv(kVisibleDevices);
  if (visible == nullptr) return present;
  std::vector<std::string> allowed;
  for (const auto entry : std::views::split(std::string_view(visible), ',')) {
    allowed.emplace_back(entry.begin(), entry.end());
    if (std::ranges::count(present, allowed.back()) == 0) return {};
  }
  return allowed;
}

std::vector<std::string> CpuDevices() {
  std::vector<std::string> devices;
  for (const SimdKernels* kernels : SupportedSimdKernels()) {
    devices.push_back(Cat("cpu:", kernels->name));
  }
  devices.emplace_back("cpu:scalar");
  return devices;
}

std::unique_ptr<Backend> OpenBackend(std::string_view device) {
  if (NamesGpu(device)) return OpenCudaBackend(device);
  const std::string name = device == "cpu" ? CpuDevices().front() : std::string(device);
  if (name == "cpu:scalar") return std::make_unique<ReferenceBackend>();
  for (const SimdKernels* kernels : SupportedSimdKernels()) {
    if (name == Cat("cpu:", kernels->name)) return MakeSimdBackend(*kernels);
  }
  throw BadInput("no device \"", device, "\" here; use cuda:N, a GPU's UUID, cpu, ",
                 Join(CpuDevices(), " or "));
}

std::unique_ptr<Backend> OpenOnlyBackend(std::string_view device) {
  if (!NamesGpu(device)) return OpenBackend(device);
  const std::vector<std::string> gpus = GpusOfMigHost();
  if (gpus.empty()) return OpenBackend(device);
  for (size_t index = 0; index < gpus.size(); ++index) {
    if (device != gpus[index] && device != Cat("cuda:", index)) continue;
    setenv(kVisibleDevices, gpus[index].c_str(), /*replace=*/1);
    return OpenBackend(gpus[index]);
  }
  throw Error(ErrorKind::kNotFound, "no GPU \"", device, "\" here; this host has MIG slices, and ",
              "its devices are ", Join(gpus, ", "));
}

}  // namespace reprofarm
