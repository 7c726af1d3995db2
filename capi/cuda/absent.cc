// Stands in for cuda_device.cc in builds without nvcc.
#include "capi/device.h"

namespace reprofarm::capi {

std::unique_ptr<Device> OpenCudaDevice(std::string_view name) {
  throw Error(ErrorKind::kNotFound, "cannot use ", name, ": this build of reprofarm is for the ",
              "CPU only; install it again with the nvcc of CUDA 12.8 or later on the PATH");
}

}  // namespace reprofarm::capi
