// What all formats share: a weight is (number - zero point) * scale, each step rounded to FP32.
#pragma once

#include <memory>
#include <optional>

#include "base/json_reader.h"
#include "model/checkpoint/quantized/numbers.h"

namespace reprofarm {

// The rows and columns that share a scale. A block at an edge may be cut short.
struct ScaleBlock {
  static constexpr int64_t kAll = int64_t{1} << 40;

  int64_t rows = kAll;
  int64_t columns = kAll;

  // These read [rows, columns], and a group size, which is -1 for a whole row.
  static ScaleBlock Read(const JsonValue& pair);
  static ScaleBlock ReadGroup(const std::optional<JsonValue>& size, int64_t fallback);

  std::string Text() const { return Cat(rows, 'x', columns); }
  auto operator<=>(const ScaleBlock&) const = default;
};

// The dimensions of a Storage as matrices [N,K], whether or not it is stored transposed.
struct MatrixStack {
  explicit MatrixStack(const Storage& storage);

  // Returns the stack's shape with other last dimensions.
  Shape With(const Shape& last) const;
  Shape Grid(const ScaleBlock& block) const;
  // Returns the block that `scales` implies: a whole matrix if each has one scale, or else a row.
  ScaleBlock WholeOrRow(const FileTensor& scales) const;

  Shape leading;
  int64_t n = 1;
  int64_t k = 1;
};

struct ScaledParts {
  MatrixStack stack;
  ScaleBlock block;
  NumberRows numbers;  // [N,K] for each matrix.
  FileTensor scale_tensor;
  NumberRows scales;  // The grid of blocks, for each matrix.
  NumberRows zeros;   // Like the scales. It may be empty.
  // For each k, the column of the grid, as I32. Without it, blocks are runs of columns.
  std::optional<FileTensor> groups;
  bool may_leave_groups_unset = false;  // If so, groups that are all -1 count as absent.
  // One for each matrix. It is applied to a scale before that is applied to a number.
  std::optional<FileTensor> global_scale;
  bool global_scale_divides = false;
  DType type = DType::kF32;
};

// Returns the parts for `numbers` with a grid of scales that is not transposed, which it checks.
ScaledParts WithScales(const MatrixStack& stack, const ScaleBlock& block, NumberRows numbers,
                       const FileTensor& scales);
// Does the same for a tensor with a number in each element.
ScaledParts ScaledElements(const Storage& storage, const ScaleBlock& block,
                           const FileTensor& elements, const FileTensor& scales);
// Does the same for a tensor with two E2M1 numbers in each byte, and a scale for each `group`.
ScaledParts ScaledFp4(const Storage& storage, int64_t group, const FileTensor& packed,
                      const FileTensor& scales);

// Checks the shapes of the groups and the global scale. Their values are checked as they are read.
std::unique_ptr<RowReader> ReadScaledRows(ScaledParts parts);

void ExpectType(const FileTensor& tensor, std::initializer_list<std::string_view> types);
void ExpectPacked(const FileTensor& tensor, std::string_view type, const Shape& shape);
// Like ExpectShape, but passes over dimensions of 1, on which the libraries differ.
void ExpectGrid(const FileTensor& tensor, const Shape& shape);
// Throws for a Storage that is transposed, since no library defines its blocks.
void ExpectUntransposed(const Storage& storage, const FileTensor& tensor);

inline bool IsFp8(const FileTensor& tensor) {
  return tensor.stored->type == "F8_E4M3" || tensor.stored->type == "F8_E5M2";
}

inline constexpr std::string_view kQuantizationConfig = "the quantisation config";
inline constexpr int64_t kMxGroup = 32;
inline constexpr int64_t kNvfp4Group = 16;

}  // namespace reprofarm
