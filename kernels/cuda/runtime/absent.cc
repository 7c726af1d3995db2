// Implements cuda_backend.h for builds without nvcc.
#include "base/error.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/devices.h"

namespace reprofarm {
namespace {

Error NoCuda() {
  return Error(ErrorKind::kNotFound,
               "this build is for the CPU only; build again with nvcc on the PATH to use a GPU");
}

}  // namespace

std::string DescribeCudaBuild() { return "CPU only (built without nvcc)"; }

std::vector<std::string> ListGpus() { throw NoCuda(); }

void ReleaseGpu() { throw NoCuda(); }

std::unique_ptr<Backend> OpenCudaBackend(std::string_view /*device*/,
                                         const CudaOptions& /*options*/) {
  throw NoCuda();
}

std::vector<std::string> ListGemmKernels(std::string_view /*device*/) { throw NoCuda(); }

std::vector<std::string> ListIntegerKernels(std::string_view /*device*/) { throw NoCuda(); }

std::vector<std::string> ListBlockKernels(std::string_view /*device*/) { throw NoCuda(); }

}  // namespace reprofarm
