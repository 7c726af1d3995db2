// A device's memory: allocating it within a limit, and copying to and from it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string_view>

#include "base/error.h"

namespace reprofarm {

// Frees a buffer, and subtracts its size from its back end's bytes in use.
struct BufferRelease {
  void (*free)(void*) = nullptr;
  int64_t* bytes_in_use = nullptr;
  int64_t bytes = 0;

  void operator()(void* memory) const {
    free(memory);
    *bytes_in_use -= bytes;
  }
};

// Device memory, aligned to 256 bytes. It must not outlive its back end.
using Buffer = std::unique_ptr<void, BufferRelease>;

// Makes the ErrorKind::kOutOfMemory error for `what`, which needs more bytes than are free.
Error TooLittleMemory(std::string_view what, int64_t needed, int64_t free);

class DeviceMemory {
 public:
  DeviceMemory() = default;
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  virtual ~DeviceMemory() = default;

  // The contents of a new buffer are unspecified. Throws ErrorKind::kOutOfMemory.
  Buffer Allocate(int64_t bytes);
  // Bounds the bytes of all buffers together.
  void LimitMemory(int64_t bytes) { memory_limit_ = bytes; }
  // The bytes that can still be allocated, within the limit and leaving the device a reserve.
  int64_t FreeBytes() const;
  // What the device has free, whatever the limit, less a reserve for its other needs.
  virtual int64_t SpareBytes() const = 0;
  // Returns the peak total size of all buffers since the last call.
  int64_t TakePeakBytes();

  virtual void Fill(void* device, int64_t bytes, uint8_t value) = 0;
  virtual void Upload(std::span<const std::byte> host, void* device) = 0;
  virtual void Download(const void* device, std::span<std::byte> host) = 0;

 protected:
  struct RawMemory {
    void* data = nullptr;  // Null if there is not enough memory.
    void (*free)(void*) = nullptr;
  };

  virtual RawMemory AllocateRaw(int64_t bytes) = 0;

 private:
  int64_t memory_limit_ = std::numeric_limits<int64_t>::max();
  int64_t bytes_in_use_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace reprofarm
