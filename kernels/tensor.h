// Views of two-dimensional arrays in a back end's memory. A view owns nothing, and only the back
// end whose memory it points to may read through it.
//
// Dimension letters: a product takes x [M,K] and w [N,K] and gives y [M,N].
#pragma once

#include <cstdint>

#include "kernels/dtype.h"

namespace reprofarm {

// Where elements lie: [rows / P][padded_columns / G][P][G], with P = 2^panel_shift rows in a panel
// and G = 2^group_shift columns in a group. Padding holds zeros. P = G = 1 is row-major.
struct Layout {
  int panel_shift = 0;
  int group_shift = 0;
  int64_t padded_columns = 0;

  REPROFARM_HOST_DEVICE int64_t Offset(int64_t row, int64_t column) const {
    const int64_t row_in_panel = row & ((int64_t{1} << panel_shift) - 1);
    const int64_t column_in_group = column & ((int64_t{1} << group_shift) - 1);
    return ((row - row_in_panel) * padded_columns) + ((column - column_in_group) << panel_shift) +
           (row_in_panel << group_shift) + column_in_group;
  }

  int64_t Elements(int64_t rows) const {
    return RoundUp(rows, int64_t{1} << panel_shift) * padded_columns;
  }
};

// Any element type in any layout: weights, and rows on their way to becoming weights.
struct Tensor {
  void* data = nullptr;
  DType dtype = DType::kF32;
  int64_t rows = 0;
  int64_t columns = 0;
  Layout layout;
  int64_t first_row = 0;  // The row of `data` that is row 0 of this view.
  int64_t row_step = 1;   // How many rows of `data` lie from one row of this view to the next.

  static Tensor RowMajor(void* data, DType dtype, int64_t rows, int64_t columns) {
    return {.data = data,
            .dtype = dtype,
            .rows = rows,
            .columns = columns,
            .layout = {.padded_columns = columns}};
  }

  // `count` rows from `first` on, `step` apart.
  Tensor Rows(int64_t first, int64_t count, int64_t step = 1) const {
    Tensor view = *this;
    view.first_row += first * row_step;
    view.row_step *= step;
    view.rows = count;
    return view;
  }

  // Whether it is all of `data`, row-major with no padding.
  bool IsDense() const {
    return layout.panel_shift == 0 && layout.padded_columns == columns && first_row == 0 &&
           row_step == 1;
  }

  int64_t StoredBytes() const {
    const int64_t bytes = layout.Elements(rows) * ElementBytes(dtype);
    if (dtype != DType::kFixed16) return bytes;
    return RoundUp(bytes, sizeof(uint64_t)) + (layout.padded_columns * int64_t{sizeof(uint64_t)}) +
           (rows * int64_t{sizeof(int32_t)});
  }

  REPROFARM_HOST_DEVICE uint32_t LoadBits(int64_t row, int64_t column) const {
    const int64_t offset = layout.Offset(first_row + (row * row_step), column);
    return ElementBytes(dtype) == sizeof(float) ? BitsOf(static_cast<const float*>(data)[offset])
                                                : static_cast<const uint16_t*>(data)[offset];
  }

  REPROFARM_HOST_DEVICE void StoreBits(int64_t row, int64_t column, uint32_t bits) const {
    const int64_t offset = layout.Offset(first_row + (row * row_step), column);
    if (ElementBytes(dtype) == sizeof(float)) {
      static_cast<float*>(data)[offset] = FloatFromBits(bits);
    } else {
      static_cast<uint16_t*>(data)[offset] = static_cast<uint16_t>(bits);
    }
  }

  // The element, widened exactly.
  REPROFARM_HOST_DEVICE float Load(int64_t row, int64_t column) const {
    return WidenBits(dtype, LoadBits(row, column));
  }

  // The element as a tensor of type `wanted` stores it: this tensor's own type, FP32 or BF16.
  REPROFARM_HOST_DEVICE uint32_t LoadAs(DType wanted, int64_t row, int64_t column) const {
    if (wanted == dtype) return LoadBits(row, column);
    const float value = Load(row, column);
    switch (wanted) {
      case DType::kF32:
        return BitsOf(value);
      case DType::kBf16:
        return NarrowToBf16(value);
      case DType::kF16:
      case DType::kFixed16:
        break;
    }
    return UINT32_MAX;  // A NaN in every float type.
  }
};

// The parts of a kFixed16 tensor [N,K], in the order in which they lie.
struct IntegerWeights {
  explicit IntegerWeights(const Tensor& w)
      : integers(static_cast<int16_t*>(w.data)),
        checksums(reinterpret_cast<uint64_t*>(integers + RoundUp(w.layout.Elements(w.rows), 4))),
        exponents(reinterpret_cast<int32_t*>(checksums + w.layout.padded_columns)) {}

  // In the tensor's layout. Within a panel's group, a GPU has an order of its own.
  int16_t* integers;
  uint64_t* checksums;  // For each k, the sum over n of CheckFactor(n) * integer.
  int32_t* exponents;   // [N]
};

// Row-major FP32: activations.
struct Matrix {
  float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;

  REPROFARM_HOST_DEVICE float* Row(int64_t row) const { return data + (row * columns); }
  REPROFARM_HOST_DEVICE int64_t Elements() const { return rows * columns; }

  Matrix Rows(int64_t first, int64_t count) const {
    return {.data = Row(first), .rows = count, .columns = columns};
  }
  Tensor AsTensor() const { return Tensor::RowMajor(data, DType::kF32, rows, columns); }
};

}  // namespace reprofarm
