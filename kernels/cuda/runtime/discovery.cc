#include "kernels/cuda/runtime/discovery.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "kernels/cpu/host.h"
#include "kernels/cuda/ordered/gemm.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/devices.h"
#include "kernels/vendor/nvml.h"
#include "kernels/vendor/shared_library.h"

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

ErrorKind KindOfStartFailure(cudaError_t status) {
  switch (status) {
    case cudaErrorDevicesUnavailable:
    case cudaErrorMemoryAllocation:  // Others have left no room for a context.
      return ErrorKind::kInUse;
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
      return ErrorKind::kDevice;
    default:
      return ErrorKind::kNotFound;
  }
}

void CheckStart(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw Error(KindOfStartFailure(status), "cannot use a GPU: ", ExplainStartFailure(status));
}

cudaDeviceProp Properties(int index) {
  cudaDeviceProp properties{};
  CheckStart(cudaGetDeviceProperties(&properties, index));
  return properties;
}

// Appends a UUID to its prefix, as nvidia-smi prints it.
std::string UuidText(std::string text, const cudaUUID_t& uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    const auto byte = static_cast<unsigned char>(uuid.bytes[i]);
    text += Cat(kDigits[byte / 16], kDigits[byte % 16]);
  }
  return text;
}

// The properties of a MIG slice hold its card's UUID. Only the driver's own interface has the
// slice's.
std::string DeviceUuid(int index) {
  const cudaDeviceProp properties = Properties(index);
  const std::optional<SharedLibrary> driver = SharedLibrary::Open({"libcuda.so.1"});
  int device = 0;
  cudaUUID_t uuid{};
  if (!driver || driver->Call("cuDeviceGet", &device, index) != 0 ||
      driver->Call("cuDeviceGetUuid_v2", &uuid, device) != 0) {
    throw Error(ErrorKind::kNotFound, "cannot use a GPU: the driver does not give its UUID");
  }
  const bool is_slice = std::memcmp(&uuid, &properties.uuid, sizeof(uuid)) != 0 ||
                        std::strstr(properties.name, "MIG") != nullptr;
  return UuidText(is_slice ? "MIG" : "GPU", uuid);
}

int SelectedGpu() {
  int index = 0;
  cuda::Check(cudaGetDevice(&index), "name its device");
  return index;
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
  for (int index = 0; index < count; ++index) uuids.push_back(DeviceUuid(index));
  return uuids;
}

void ReleaseGpu() { cuda::Check(cudaDeviceReset(), "release the GPU"); }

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

int CompiledCapability() { return KernelAttributes().ptxVersion; }

bool RunsHopperCode() {
  constexpr int kHopper = 90;
  return CompiledCapability() >= kHopper;
}

bool GraphsMayOverlapKernels() {
  constexpr int kFirstVersion = 12030;
  return RunsHopperCode() && DriverCudaVersion() >= kFirstVersion;
}

// Where a GPU shares the host's memory, as on GB10, CUDA counts the page cache as used.
int64_t FreeBytes() {
  int is_integrated = 0;
  Check(cudaDeviceGetAttribute(&is_integrated, cudaDevAttrIntegrated, SelectedGpu()),
        "describe its device");
  if (is_integrated != 0) return ReadHostMemory().available;
  size_t free = 0;
  size_t total = 0;
  Check(cudaMemGetInfo(&free, &total), "count free memory");
  return static_cast<int64_t>(free);
}

DeviceInfo DescribeGpu(const cudaDeviceProp& properties) {
  DeviceInfo info{.id = DeviceUuid(SelectedGpu()),
                  .architecture = Cat("sm_", properties.major, properties.minor),
                  .model = properties.name,
                  .is_gpu = true,
                  .pci_address = PciAddress(properties),
                  .environment = {{"driver", NvidiaDriverVersion().value_or("unknown")},
                                  {"driver_cuda", VersionText(DriverCudaVersion())},
                                  {"nvcc", REPROFARM_NVCC_VERSION},
                                  {"sm_count", Cat(properties.multiProcessorCount)},
                                  {"jit", KernelsAreJitCompiled() ? "yes" : "no"}}};
  if (properties.integrated == 0)
    info.memory_bytes = static_cast<int64_t>(properties.totalGlobalMem);
  info.environment["mig"] = info.id.starts_with("MIG-") ? "yes" : "no";
  for (const char* name : {"CUDA_FORCE_PTX_JIT", "CUDA_LAUNCH_BLOCKING", "NVIDIA_TF32_OVERRIDE",
                           "CUBLAS_WORKSPACE_CONFIG", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
                           "CUBLAS_EMULATE_SINGLE_PRECISION", "CUBLAS_EMULATION_STRATEGY"}) {
    if (const char* value = std::getenv(name)) info.environment[name] = value;
  }
  return info;
}

}  // namespace cuda
}  // namespace reprofarm
