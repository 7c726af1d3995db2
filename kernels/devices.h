// Lists devices, and opens a device's back end by name.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/backend.h"

namespace reprofarm {

// `device` is "cuda:N", the UUID of a GPU or a MIG slice, "cpu" (the fastest CPU back end) or one
// of CpuDevices(). Throws if that very device cannot be opened: ErrorKind::kInUse if another
// process holds it, kDevice if it is faulty, and kNotFound if this process cannot reach it.
std::unique_ptr<Backend> OpenBackend(std::string_view device);

// Is OpenBackend for a process that uses this device and no other, and has not used CUDA yet. CUDA
// shows a process few of a host's MIG slices, so on such a host this sets CUDA_VISIBLE_DEVICES.
std::unique_ptr<Backend> OpenOnlyBackend(std::string_view device);

// On a host with MIG slices, the UUIDs of the slices and whole cards that CUDA_VISIBLE_DEVICES
// allows, in the order that OpenOnlyBackend gives to cuda:N. Empty on other hosts, and if that
// variable holds anything but whole UUIDs: CUDA's own list then applies.
std::vector<std::string> GpusOfMigHost();

// Destroys this process's context on its GPU, whose back end must be gone. The process may not use
// a GPU afterwards. This is defined in cuda/runtime/.
void ReleaseGpu();

// The CPU back ends that this processor can run, fastest first.
std::vector<std::string> CpuDevices();

}  // namespace reprofarm
