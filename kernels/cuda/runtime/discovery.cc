#include "kernels/cuda/runtime/discovery.h"

#include <array>
#include <cstdio>
#include <cstdlib>

#include "kernels/cuda/ordered/gemm.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/vendor/nvml.h"

namespace reprofarm {
namespace {

std::string VersionText(int version) { return Cat(version / 1000, '.', version % 1000 / 10); }

int DriverCudaVersion() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

std::string ExplainStartFailure(cudaError_t status) {
  switch (status) {
    case cudaErrorInsufficientDriver:
      if (DriverCudaVersion() == 0) return "no NVIDIA driver is installed";
      return Cat("the driver supports CUDA ", VersionText(DriverCudaVersion()),
                 " and this build needs ", VersionText(CUDART_VERSION),
                 "; upgrade the driver, or build with an older toolkit");
    case cudaErrorStubLibrary:
      return "libcuda is the toolkit's stub; take its stubs folder off LD_LIBRARY_PATH";
    case cudaErrorNoDevice:
      return "the driver shows no GPU; check CUDA_VISIBLE_DEVICES and nvidia-smi";
    case cudaErrorDevicesUnavailable:
      return "the GPU is busy or in exclusive mode; wait for the process that holds it";
    case cudaErrorNoKernelImageForDevice:
      return "this build has no code for the GPU; it needs compute capability 7.5 or later";
    case cudaErrorUnsupportedPtxVersion:
      return "the driver is too old to compile this build's PTX for the GPU; upgrade the driver";
    case cudaErrorSystemNotReady:
      return "the system is not ready; check that nvidia-fabricmanager runs";
    case cudaErrorSystemDriverMismatch:
    case cudaErrorCompatNotSupportedOnDevice:
      return "the driver's library and kernel module differ in version; reboot or reload it";
    default:
      return Cat(cudaGetErrorString(status), " (CUDA error ", static_cast<int>(status), ")");
  }
}

void CheckStart(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw Error(ErrorKind::kNotFound, "cannot use a GPU: ", ExplainStartFailure(status));
}

cudaDeviceProp Properties(int index) {
  cudaDeviceProp properties{};
  CheckStart(cudaGetDeviceProperties(&properties, index));
  return properties;
}

// Formats a UUID as nvidia-smi does.
std::string UuidText(const cudaUUID_t& uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    const auto byte = static_cast<unsigned char>(uuid.bytes[i]);
    text += Cat(kDigits[byte / 16], kDigits[byte % 16]);
  }
  return text;
}

std::string PciAddress(const cudaDeviceProp& properties) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%08X:%02X:%02X.0", properties.pciDomainID,
                properties.pciBusID, properties.pciDeviceID);
  return text.data();
}

// All kernels are built for the same targets, so the attributes of any one will do.
cudaFuncAttributes KernelAttributes() {
  cudaFuncAttributes attributes{};
  CheckStart(cudaFuncGetAttributes(&attributes, cuda::StreamKernels().front().functions.front()));
  return attributes;
}

// Whether the driver compiled the kernels from PTX.
bool KernelsAreJitCompiled() {
  constexpr int kPtxOnlyVersion = 75;
  const cudaFuncAttributes attributes = KernelAttributes();
  return attributes.ptxVersion != attributes.binaryVersion ||
         attributes.ptxVersion == kPtxOnlyVersion;
}

}  // namespace

std::string DescribeCudaBuild() {
  return Cat("CUDA ", REPROFARM_NVCC_VERSION, " for ", REPROFARM_CUDA_TARGETS);
}

std::vector<std::string> ListGpus() {
  int count = 0;
  CheckStart(cudaGetDeviceCount(&count));
  std::vector<std::string> uuids;
  uuids.reserve(count);
  for (int index = 0; index < count; ++index) uuids.push_back(UuidText(Properties(index).uuid));
  return uuids;
}

namespace cuda {

cudaDeviceProp SelectGpu(std::string_view device) {
  const std::vector<std::string> uuids = ListGpus();
  std::vector<std::string> choices;
  for (int index = 0; index < std::ssize(uuids); ++index) {
    if (device == Cat("cuda:", index) || device == uuids[index]) {
      CheckStart(cudaSetDevice(index));
      return Properties(index);
    }
    choices.push_back(Cat("cuda:", index, " (", uuids[index], ")"));
  }
  throw Error(ErrorKind::kNotFound, "no GPU \"", device, "\" here; CUDA shows ",
              Join(choices, ", "));
}

bool RunsHopperCode() {
  constexpr int kHopper = 90;
  return KernelAttributes().ptxVersion >= kHopper;
}

DeviceInfo DescribeGpu(const cudaDeviceProp& properties) {
  DeviceInfo info{.id = UuidText(properties.uuid),
                  .architecture = Cat("sm_", properties.major, properties.minor),
                  .model = properties.name,
                  .is_gpu = true,
                  .pci_address = PciAddress(properties),
                  .environment = {{"driver", NvidiaDriverVersion().value_or("unknown")},
                                  {"driver_cuda", VersionText(DriverCudaVersion())},
                                  {"nvcc", REPROFARM_NVCC_VERSION},
                                  {"sm_count", Cat(properties.multiProcessorCount)},
                                  {"jit", KernelsAreJitCompiled() ? "yes" : "no"}}};
  info.environment["mig"] = info.model.find("MIG") == std::string::npos ? "no" : "yes";
  for (const char* name : {"CUDA_FORCE_PTX_JIT", "CUDA_LAUNCH_BLOCKING", "NVIDIA_TF32_OVERRIDE",
                           "CUBLAS_WORKSPACE_CONFIG", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"}) {
    if (const char* value = std::getenv(name)) info.environment[name] = value;
  }
  return info;
}

}  // namespace cuda
}  // namespace reprofarm
