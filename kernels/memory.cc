#include "kernels/memory.h"

namespace reprofarm {
namespace {

int64_t StoredBytes(const Tensor& tensor) {
  return tensor.layout.Elements(tensor.rows) * ElementBytes(tensor.dtype);
}

}  // namespace

DeviceWeights::DeviceWeights(Backend& backend, DType dtype, int64_t n, int64_t k)
    : backend_(&backend),
      view_{.dtype = dtype, .rows = n, .columns = k, .layout = backend.WeightLayout(dtype, k)},
      buffer_(backend.Allocate(StoredBytes(view_))) {
  view_.data = buffer_.get();
  backend.Fill(view_.data, StoredBytes(view_), 0);
}

void DeviceWeights::UploadRows(int64_t first_row, std::span<const std::byte> rows) {
  if (rows.empty()) return;
  const int64_t count = std::ssize(rows) / (view_.columns * ElementBytes(view_.dtype));
  const Buffer staging = backend_->Allocate(std::ssize(rows));
  backend_->Upload(rows, staging.get());
  backend_->Repack(Tensor::RowMajor(staging.get(), view_.dtype, count, view_.columns),
                   view_.Rows(first_row, count));
}

void Poison(Backend& backend, const Matrix& matrix) {
  backend.Fill(matrix.data, StoredBytes(matrix.AsTensor()), kPoisonByte);
}

std::vector<float> Download(Backend& backend, const Matrix& matrix) {
  std::vector<float> values(static_cast<size_t>(matrix.Elements()));
  backend.Download(matrix.data, std::as_writable_bytes(std::span(values)));
  return values;
}

}  // namespace reprofarm
