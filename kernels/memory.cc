#include "kernels/memory.h"

namespace reprofarm {

DeviceWeights::DeviceWeights(Backend& backend, const Tensor& shape)
    : view_(shape), buffer_(backend.Allocate(shape.StoredBytes())) {
  view_ = shape.PlacedAt(buffer_.get());
  backend.Fill(view_.data, view_.StoredBytes(), 0);
}

Tensor WeightShape(const Backend& backend, DType dtype, int64_t n, int64_t k) {
  return {.dtype = dtype, .rows = n, .columns = k, .layout = backend.WeightLayout(dtype, k)};
}

void UploadRows(Backend& backend, std::span<const std::byte> rows, DType dtype, const Tensor& to) {
  if (rows.empty()) return;
  const Buffer staging = backend.Allocate(std::ssize(rows));
  backend.Upload(rows, staging.get());
  backend.Repack(Tensor::RowMajor(staging.get(), dtype, to.rows, to.columns), to);
}

void StartCache(Backend& backend, const KvCache& cache) {
  if (cache.values.is_scaled) backend.Fill(cache.values.data, cache.values.ScalesOffset(), 0);
}

void Poison(Backend& backend, const Matrix& matrix) {
  backend.Fill(matrix.data, matrix.AsTensor().StoredBytes(), kPoisonByte);
}

std::vector<float> Download(Backend& backend, const Matrix& matrix) {
  std::vector<float> values(static_cast<size_t>(matrix.Elements()));
  backend.Download(matrix.data, std::as_writable_bytes(std::span(values)));
  return values;
}

}  // namespace reprofarm
