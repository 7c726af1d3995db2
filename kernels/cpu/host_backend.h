// What the CPU back ends share: the host's memory and clock. It implements no operation.
#pragma once

#include <string_view>

#include "kernels/backend.h"

namespace reprofarm {

class HostBackend : public Backend {
 public:
  // `name` is the part of the device's name after "cpu:".
  explicit HostBackend(std::string_view name);

  const DeviceInfo& info() const final { return info_; }

  void Fill(void* device, int64_t bytes, uint8_t value) override;
  void Upload(std::span<const std::byte> host, void* device) final;
  void Download(const void* device, std::span<std::byte> host) final;

  double Time(const std::function<void()>& work) final;
  std::vector<double> TimeReplays(const std::function<void()>& work, int count) final;

 protected:
  RawMemory AllocateRaw(int64_t bytes) final;
  int64_t SpareBytes() const final;

  // Calls `work` for each index below `count`, in any order, under a DefaultFloatEnvironment.
  virtual void ForEach(int64_t count, const std::function<void(int64_t)>& work) = 0;
  // Calls `work` in the same way for each row of the tensor.
  void ForEachRow(const Tensor& tensor, const std::function<void(int64_t)>& work);

 private:
  DeviceInfo info_;
};

}  // namespace reprofarm
