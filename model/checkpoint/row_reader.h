// Reads a checkpoint's tensor as rows of weights, whatever its stored form.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "model/checkpoint/tensor_index.h"

namespace reprofarm {

// Rows are counted as Storage counts them. A reader is immutable, so threads may share one.
class RowReader {
 public:
  RowReader() = default;
  RowReader(const RowReader&) = delete;
  RowReader& operator=(const RowReader&) = delete;
  virtual ~RowReader() = default;

  // Returns a type that holds every weight exactly: BF16, FP16 or FP32.
  virtual DType type() const = 0;
  // Fills `out`, which is on the host and as wide as a row, with the rows from `first` on.
  virtual void ReadFloats(int64_t first, const Matrix& out) const = 0;
  // Fills `to`, a device tensor of type() or FP32, with the rows from `first` on, piece by piece.
  virtual void Upload(int64_t first, Backend& backend, const Tensor& to) const;
};

// Reads a tensor of BF16, FP16 or FP32, and throws for any other.
std::unique_ptr<RowReader> ReadPlainRows(const FileTensor& tensor, bool is_transposed);

// Returns the bytes of `count` rows, from `first` on, of a stack of matrices that are each stored
// transposed. An element has `element_bytes`, which is 1, 2 or 4.
std::string ReadTransposedRows(const FileTensor& tensor, int64_t element_bytes, int64_t first,
                               int64_t count);

// Widens the elements in `bytes` exactly. `out` has room for all of them.
void WidenElements(DType type, std::string_view bytes, float* out);

}  // namespace reprofarm
