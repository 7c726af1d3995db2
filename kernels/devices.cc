#include "kernels/devices.h"

#include "base/error.h"
#include "kernels/cpu/simd_backend.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/reference/reference_backend.h"

namespace reprofarm {

std::vector<std::string> CpuDevices() {
  std::vector<std::string> devices;
  for (const SimdKernels* kernels : SupportedSimdKernels()) {
    devices.push_back(Cat("cpu:", kernels->name));
  }
  devices.emplace_back("cpu:scalar");
  return devices;
}

std::unique_ptr<Backend> OpenBackend(std::string_view device) {
  if (device.starts_with("cuda:") || device.starts_with("GPU-")) return OpenCudaBackend(device);
  const std::string name = device == "cpu" ? CpuDevices().front() : std::string(device);
  if (name == "cpu:scalar") return std::make_unique<ReferenceBackend>();
  for (const SimdKernels* kernels : SupportedSimdKernels()) {
    if (name == Cat("cpu:", kernels->name)) return MakeSimdBackend(*kernels);
  }
  throw BadInput("no device \"", device, "\" here; use cuda:N, a GPU's UUID, cpu, ",
                 Join(CpuDevices(), " or "));
}

}  // namespace reprofarm
