// Typed owners of device memory. None may outlive its back end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/backend.h"

namespace reprofarm {

// Bytes of this value make a NaN that no operation stores, so a lost store changes the digest.
inline constexpr uint8_t kPoisonByte = 0xFF;

template <typename T>
class DeviceArray {
 public:
  // Fills the array with kPoisonByte.
  DeviceArray(Backend& backend, int64_t size)
      : backend_(&backend), size_(size), buffer_(backend.Allocate(size * kElementBytes)) {
    Poison();
  }
  DeviceArray(Backend& backend, const std::vector<T>& values)
      : DeviceArray(backend, std::ssize(values)) {
    Upload(values);
  }

  T* data() const { return static_cast<T*>(buffer_.get()); }

  void Poison() { backend_->Fill(data(), size_ * kElementBytes, kPoisonByte); }

  // Overwrites the first elements.
  void Upload(std::span<const T> values) { backend_->Upload(std::as_bytes(values), data()); }

  std::vector<T> Download() const {
    std::vector<T> values(static_cast<size_t>(size_));
    backend_->Download(data(), std::as_writable_bytes(std::span(values)));
    return values;
  }

 private:
  static constexpr int64_t kElementBytes = sizeof(T);

  Backend* backend_;
  int64_t size_;
  Buffer buffer_;
};

class DeviceMatrix {
 public:
  // Fills the matrix with kPoisonByte.
  DeviceMatrix(Backend& backend, int64_t rows, int64_t columns)
      : array_(backend, rows * columns),
        view_{.data = array_.data(), .rows = rows, .columns = columns} {}

  const Matrix& view() const { return view_; }
  void Upload(std::span<const float> values) { array_.Upload(values); }
  std::vector<float> Download() const { return array_.Download(); }

 private:
  DeviceArray<float> array_;
  Matrix view_;
};

// A tensor [N,K] with no data yet, in the layout that the back end's Gemm wants.
Tensor WeightShape(const Backend& backend, DType dtype, int64_t n, int64_t k);

// A weight tensor that owns its memory, which starts as zeros.
class DeviceWeights {
 public:
  // `shape` gives every field of the tensor except `data`.
  DeviceWeights(Backend& backend, const Tensor& shape);
  DeviceWeights(Backend& backend, DType dtype, int64_t n, int64_t k)
      : DeviceWeights(backend, WeightShape(backend, dtype, n, k)) {}

  const Tensor& view() const { return view_; }

 private:
  Tensor view_;
  Buffer buffer_;
};

// Weights reach a device in pieces of this size, or of one row if that is larger.
inline constexpr int64_t kMaxStagingBytes = int64_t{8} << 20;

// Overwrites all of `to` with row-major rows, which need no alignment. They have the type `dtype`,
// or else that of `to`.
void UploadRows(Backend& backend, std::span<const std::byte> rows, DType dtype, const Tensor& to);
inline void UploadRows(Backend& backend, std::span<const std::byte> rows, const Tensor& to) {
  UploadRows(backend, rows, to.dtype, to);
}

// Makes a new cache ready for use. Tensor cores multiply whole blocks of values, so the integers of
// those that are not there yet must at least be finite.
void StartCache(Backend& backend, const KvCache& cache);

template <typename T>
void UploadArray(Backend& backend, const std::vector<T>& values, T* to) {
  backend.Upload(std::as_bytes(std::span(values)), to);
}

void Poison(Backend& backend, const Matrix& matrix);
std::vector<float> Download(Backend& backend, const Matrix& matrix);

}  // namespace reprofarm
