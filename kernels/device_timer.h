// How a back end times its work, and measures the limits of its device for benchmarks.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace reprofarm {

class DeviceTimer {
 public:
  virtual ~DeviceTimer() = default;

  // The microseconds that the device takes over the operations that `work` calls.
  virtual double Time(const std::function<void()>& work) = 0;
  // Times `work` `count` times, without the host's launch costs where the device can replay it.
  // `work` must neither allocate nor hand back data.
  virtual std::vector<double> TimeReplays(const std::function<void()>& work, int count) = 0;

  // Reads the memory once, as fast as the device can.
  virtual void ReadAllBytes(const void* device, int64_t bytes) = 0;
  // Does nothing but FMAs for some milliseconds, and returns how many it did.
  virtual int64_t RepeatFmas() = 0;
};

}  // namespace reprofarm
