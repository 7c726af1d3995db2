#include "model/checkpoint/row_reader.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/float_environment.h"

namespace reprofarm {
namespace {

// Calls `upload(first, piece)` for pieces of `to` that take a bounded size as elements of `type`.
void ForEachPiece(const Tensor& to, DType type, const auto& upload) {
  if (to.columns == 0) return;
  const int64_t step = std::max<int64_t>(kMaxStagingBytes / (to.columns * ElementBytes(type)), 1);
  for (int64_t first = 0; first < to.rows; first += step) {
    upload(first, to.Rows(first, std::min(step, to.rows - first)));
  }
}

template <int64_t kBytes>
void Scatter(std::string_view from, char* to, int64_t stride) {
  for (int64_t i = 0; i < std::ssize(from) / kBytes; ++i) {
    memcpy(to + (i * stride), &from[i * kBytes], kBytes);
  }
}

class PlainRows final : public RowReader {
 public:
  PlainRows(const FileTensor& tensor, bool is_transposed)
      : tensor_(tensor),
        type_(tensor.file->FloatType(*tensor.stored)),
        is_transposed_(is_transposed) {}

  DType type() const override { return type_; }

  void ReadFloats(int64_t first, const Matrix& out) const override {
    WidenElements(type_, ReadBytes(first, out.rows, out.columns), out.data);
  }

  // The device does any widening, so no more than the stored bytes reach it.
  void Upload(int64_t first, Backend& backend, const Tensor& to) const override {
    ForEachPiece(to, type_, [&](int64_t start, const Tensor& piece) {
      const std::string rows = ReadBytes(first + start, piece.rows, piece.columns);
      UploadRows(backend, std::as_bytes(std::span(rows)), type_, piece);
    });
  }

 private:
  std::string ReadBytes(int64_t first, int64_t count, int64_t columns) const {
    const int64_t size = ElementBytes(type_);
    if (is_transposed_) return ReadTransposedRows(tensor_, size, first, count);
    return tensor_.Read(first * columns * size, count * columns * size);
  }

  FileTensor tensor_;
  DType type_;
  bool is_transposed_;
};

}  // namespace

void RowReader::Upload(int64_t first, Backend& backend, const Tensor& to) const {
  std::vector<float> values;
  std::vector<uint16_t> halves;
  ForEachPiece(to, DType::kF32, [&](int64_t start, const Tensor& piece) {
    values.resize(piece.rows * piece.columns);
    {
      const DefaultFloatEnvironment environment;
      ReadFloats(first + start,
                 {.data = values.data(), .rows = piece.rows, .columns = piece.columns});
    }
    if (to.dtype == DType::kF32)
      return UploadRows(backend, std::as_bytes(std::span(values)), piece);
    if (to.dtype != DType::kBf16) throw UnexpectedType(to.dtype);
    halves.resize(values.size());
    std::ranges::transform(values, halves.begin(), [](float value) { return NarrowToBf16(value); });
    UploadRows(backend, std::as_bytes(std::span(halves)), piece);
  });
}

std::unique_ptr<RowReader> ReadPlainRows(const FileTensor& tensor, bool is_transposed) {
  return std::make_unique<PlainRows>(tensor, is_transposed);
}

std::string ReadTransposedRows(const FileTensor& tensor, int64_t element_bytes, int64_t first,
                               int64_t count) {
  const Shape& shape = tensor.stored->shape;
  const int64_t n = shape.back();
  const int64_t k = shape.at(shape.size() - 2);
  const int64_t row_bytes = k * element_bytes;
  const auto scatter = std::array{Scatter<1>, Scatter<2>, Scatter<4>}.at(element_bytes / 2);
  std::string rows(count * row_bytes, '\0');
  for (int64_t done = 0; done < count;) {
    const int64_t matrix = (first + done) / n;
    const int64_t row = (first + done) % n;
    const int64_t run = std::min(count - done, n - row);
    for (int64_t column = 0; column < k; ++column) {
      const int64_t element = (((matrix * k) + column) * n) + row;
      scatter(tensor.Read(element * element_bytes, run * element_bytes),
              &rows[(done * row_bytes) + (column * element_bytes)], row_bytes);
    }
    done += run;
  }
  return rows;
}

void WidenElements(DType type, std::string_view bytes, float* out) {
  if (type == DType::kF32) {
    std::ranges::copy(bytes, reinterpret_cast<char*>(out));
    return;
  }
  for (size_t i = 0; i < bytes.size() / sizeof(uint16_t); ++i) {
    uint16_t bits = 0;
    memcpy(&bits, &bytes[i * sizeof bits], sizeof bits);
    out[i] = WidenBits(type, bits);
  }
}

}  // namespace reprofarm
