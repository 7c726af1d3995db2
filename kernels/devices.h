// Lists the CPU devices, and opens a device's back end by name.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/backend.h"

namespace reprofarm {

// `device` is "cuda:N", a GPU's UUID, "cpu" (the fastest CPU back end) or one of CpuDevices().
// Throws if that very device cannot be opened.
std::unique_ptr<Backend> OpenBackend(std::string_view device);

// The CPU back ends that this processor can run, fastest first.
std::vector<std::string> CpuDevices();

}  // namespace reprofarm
