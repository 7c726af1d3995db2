// What the CPU back ends share: the host's memory and clock, its screens, and the emulation of
// tensor cores. It implements none of DeviceOperations.
#pragma once

#include <optional>
#include <string_view>

#include "kernels/backend.h"
#include "kernels/screens/host_screens.h"
#include "kernels/tensor_cores/emulator.h"

namespace reprofarm {

class HostBackend : public Backend {
 public:
  // `name` is the part of the device's name after "cpu:".
  explicit HostBackend(std::string_view name);

  const DeviceInfo& info() const final { return info_; }

  TensorCores* tensor_cores() final { return emulator_ ? &*emulator_ : nullptr; }
  void Emulate(std::string_view architecture) final;
  Screens& screens() final { return screens_; }

  int64_t SpareBytes() const final;
  void Fill(void* device, int64_t bytes, uint8_t value) override;
  void Upload(std::span<const std::byte> host, void* device) final;
  void Download(const void* device, std::span<std::byte> host) final;

  double Time(const std::function<void()>& work) final;
  std::vector<double> TimeReplays(const std::function<void()>& work, int count) final;

 protected:
  RawMemory AllocateRaw(int64_t bytes) final;

  // Calls `work` for each index below `count`, in any order, under a DefaultFloatEnvironment.
  virtual void ForEach(int64_t count, const std::function<void(int64_t)>& work) = 0;
  // Calls `work` in the same way for each row of the tensor.
  void ForEachRow(const Tensor& tensor, const std::function<void(int64_t)>& work);

 private:
  DeviceInfo info_;
  std::optional<TensorCoreEmulator> emulator_;
  HostScreens screens_;
};

}  // namespace reprofarm
