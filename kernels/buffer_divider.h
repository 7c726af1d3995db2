// Lays arrays out in one buffer.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/tensor.h"

namespace reprofarm {

// Hands out consecutive, aligned pieces of a buffer. With a null buffer, it only counts their
// bytes.
class BufferDivider {
 public:
  explicit BufferDivider(void* buffer) : buffer_(static_cast<std::byte*>(buffer)) {}

  template <typename T>
  T* Take(int64_t count) {
    constexpr int64_t kAlignment = 256;
    T* piece = buffer_ == nullptr ? nullptr : reinterpret_cast<T*>(buffer_ + used_);
    used_ += RoundUp(count * int64_t{sizeof(T)}, kAlignment);
    return piece;
  }

  Matrix TakeMatrix(int64_t rows, int64_t columns) {
    return {.data = Take<float>(rows * columns), .rows = rows, .columns = columns};
  }

  int64_t used() const { return used_; }

 private:
  std::byte* buffer_;
  int64_t used_ = 0;
};

}  // namespace reprofarm
