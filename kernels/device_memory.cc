#include "kernels/device_memory.h"

#include <algorithm>
#include <utility>

namespace reprofarm {

Error TooLittleMemory(std::string_view what, int64_t needed, int64_t free) {
  return Error(ErrorKind::kOutOfMemory, "the device has too little memory: ", what, " needs ",
               needed, " bytes, and ", free, " are free");
}

Buffer DeviceMemory::Allocate(int64_t bytes) {
  const RawMemory raw = bytes <= memory_limit_ - bytes_in_use_ ? AllocateRaw(bytes) : RawMemory{};
  if (raw.data == nullptr) throw TooLittleMemory("a further buffer", bytes, FreeBytes());
  bytes_in_use_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, bytes_in_use_);
  return {raw.data, {.free = raw.free, .bytes_in_use = &bytes_in_use_, .bytes = bytes}};
}

int64_t DeviceMemory::FreeBytes() const {
  return std::max<int64_t>(std::min(memory_limit_ - bytes_in_use_, SpareBytes()), 0);
}

int64_t DeviceMemory::TakePeakBytes() { return std::exchange(peak_bytes_, bytes_in_use_); }

}  // namespace reprofarm
