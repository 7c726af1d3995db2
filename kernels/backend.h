// A back end is one device's memory, operations and timer.
//
// One thread uses a back end at a time. Operations take effect in the order of their calls, but may
// still be running when they return; those that hand back data wait. A failure throws an Error,
// possibly from a later call. After ErrorKind::kDevice the process cannot use the device again.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "kernels/device_memory.h"
#include "kernels/device_operations.h"
#include "kernels/device_timer.h"
#include "kernels/screens/screens.h"
#include "kernels/tensor_cores/tensor_cores.h"

namespace reprofarm {

struct DeviceInfo {
  std::string id;            // A GPU's UUID, or a CPU back end's name such as "cpu:avx2".
  std::string architecture;  // "sm_90", "x86_64-avx2".
  std::string model;         // "NVIDIA H100 80GB HBM3".
  bool is_gpu = false;
  std::string pci_address;  // A GPU's: "00000000:3B:00.0". MIG slices of one card share it.
  std::map<std::string, std::string> environment;
  int64_t memory_bytes = 0;  // The memory of its own; 0 if it computes in the host's.
};

class Backend : public DeviceMemory, public DeviceOperations, public DeviceTimer {
 public:
  virtual const DeviceInfo& info() const = 0;

  // Limits the threads of a CPU back end. The default, 0, means every core that it may use.
  virtual void SetThreads(int /*threads*/) {}
  virtual int threads() const { return 1; }

  // Returns a function that does what `work` would, with less cost to the host where the device can
  // replay it. `work` must make the same calls each time, none of which allocates, uploads, changes
  // weights or hands back data. What it refers to must outlive the result.
  virtual std::function<void()> Record(std::function<void()> work) { return work; }

  // Null on a device that gains nothing by hiding the choice of experts from the host.
  virtual GroupedProducts* grouped_products() { return nullptr; }

  // Null on a CPU that emulates none.
  virtual TensorCores* tensor_cores() = 0;
  // Gives a CPU back end the tensor cores of a GPU architecture. Throws ErrorKind::kBadInput on a
  // GPU, and for an architecture that has no model.
  virtual void Emulate(std::string_view architecture) = 0;

  virtual Screens& screens() = 0;

  // The cudaStream_t that operations run on, for vendor libraries; null on a CPU.
  virtual void* NativeStream() { return nullptr; }
};

}  // namespace reprofarm
