// Views of two-dimensional arrays in a back end's memory. A view owns nothing, and only the back
// end whose memory it points to may read through it.
//
// Dimension letters: a product takes x [M,K] and w [N,K] and gives y [M,N].
#pragma once

#include <cstdint>

#include "kernels/dtype.h"

namespace reprofarm {

// The order of elements in memory: [rows / P][padded_columns / G][P][G], with P = 2^panel_shift
// rows in a panel and G = 2^group_shift columns in a group. Padding is zeros. P = G = 1 is
// row-major.
struct Layout {
  int panel_shift = 0;
  int group_shift = 0;
  int64_t padded_columns = 0;
  // If set, each run of eight columns of a group swaps places so that the same run of eight
  // neighbouring rows falls in different banks of a GPU's shared memory. G must be 64.
  bool is_swizzled = false;

  REPROFARM_HOST_DEVICE int64_t Offset(int64_t row, int64_t column) const {
    const int64_t row_in_panel = row & ((int64_t{1} << panel_shift) - 1);
    const int64_t column_in_group = column & ((int64_t{1} << group_shift) - 1);
    return ((row - row_in_panel) * padded_columns) + ((column - column_in_group) << panel_shift) +
           (row_in_panel << group_shift) + (column_in_group ^ (is_swizzled ? (row & 7) * 8 : 0));
  }

  int64_t Elements(int64_t rows) const {
    return RoundUp(rows, int64_t{1} << panel_shift) * padded_columns;
  }
};

// A view with any element type and layout. It holds weights, or rows being converted to weights.
struct Tensor {
  void* data = nullptr;
  DType dtype = DType::kF32;
  int64_t rows = 0;
  int64_t columns = 0;
  Layout layout;
  int64_t first_row = 0;  // The row of `data` that is row 0 of this view.
  int64_t row_step = 1;   // The distance between this view's rows, in rows of `data`.
  // In a scaled tensor the elements are integers, and each stands for itself times the scale of its
  // row. There is a scale for each row of `data`, padded to whole panels.
  bool is_scaled = false;
  float* scales = nullptr;

  static Tensor RowMajor(void* data, DType dtype, int64_t rows, int64_t columns) {
    return {.data = data,
            .dtype = dtype,
            .rows = rows,
            .columns = columns,
            .layout = {.padded_columns = columns}};
  }

  // Returns a view of `count` rows from `first` on, `step` apart.
  Tensor Rows(int64_t first, int64_t count, int64_t step = 1) const {
    Tensor view = *this;
    view.first_row += first * row_step;
    view.row_step *= step;
    view.rows = count;
    return view;
  }

  // Whether the view covers `data` from its start, row-major with no gaps or padding.
  bool IsDense() const {
    return layout.panel_shift == 0 && layout.padded_columns == columns && first_row == 0 &&
           row_step == 1;
  }

  // Puts a whole tensor, with any scales, in StoredBytes() of memory.
  Tensor PlacedAt(void* memory) const {
    Tensor placed = *this;
    placed.data = memory;
    if (is_scaled && memory != nullptr) {
      placed.scales = reinterpret_cast<float*>(static_cast<char*>(memory) + ScalesOffset());
    }
    return placed;
  }

  // These two are the parts of a whole scaled tensor. The scales are a column.
  Tensor Integers() const {
    Tensor view = *this;
    view.is_scaled = false;
    return view;
  }
  Tensor Scales() const { return RowMajor(scales, DType::kF32, rows, 1); }

  int64_t ScalesOffset() const { return RoundUp(layout.Elements(rows) * ElementBytes(dtype), 256); }

  int64_t StoredBytes() const {
    const int64_t bytes = layout.Elements(rows) * ElementBytes(dtype);
    if (is_scaled) {
      return ScalesOffset() +
             (RoundUp(rows, int64_t{1} << layout.panel_shift) * int64_t{sizeof(float)});
    }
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

  // The element, widened exactly, and then times any scale.
  REPROFARM_HOST_DEVICE float Load(int64_t row, int64_t column) const {
    const float value = WidenBits(dtype, LoadBits(row, column));
    return is_scaled ? Canonical(value * scales[first_row + (row * row_step)]) : value;
  }

  // Returns the element's bits converted to `wanted`, which is this tensor's type, FP32 or BF16.
  // It may also be kInt16, if that holds the element.
  REPROFARM_HOST_DEVICE uint32_t LoadAs(DType wanted, int64_t row, int64_t column) const {
    if (wanted == dtype) return LoadBits(row, column);
    const float value = Load(row, column);
    switch (wanted) {
      case DType::kF32:
        return BitsOf(value);
      case DType::kBf16:
        return NarrowToBf16(value);
      case DType::kInt16:
        return static_cast<uint16_t>(static_cast<int16_t>(value));
      case DType::kF16:
      case DType::kFixed16:
        break;
    }
    return UINT32_MAX;  // A NaN in every float type.
  }
};

// The parts of a kFixed16 tensor [N,K], in their order in memory.
struct IntegerWeights {
  explicit IntegerWeights(const Tensor& w)
      : integers(static_cast<int16_t*>(w.data)),
        checksums(reinterpret_cast<uint64_t*>(integers + RoundUp(w.layout.Elements(w.rows), 4))),
        exponents(reinterpret_cast<int32_t*>(checksums + w.layout.padded_columns)) {}

  // These follow the tensor's layout, except that a GPU reorders each group of a panel.
  int16_t* integers;
  uint64_t* checksums;  // For each k, the sum over n of CheckFactor(n) * integer.
  int32_t* exponents;   // [N]
};

// A view of row-major FP32 values, used for activations.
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
