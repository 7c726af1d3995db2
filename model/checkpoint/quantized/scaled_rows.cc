#include "model/checkpoint/quantized/scaled_rows.h"

#include <algorithm>
#include <cstring>

namespace reprofarm {
namespace {

constexpr int64_t kMaxBlockSide = int64_t{1} << 22;

Shape WithoutOnes(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

class ScaledRows final : public RowReader {
 public:
  explicit ScaledRows(ScaledParts parts)
      : parts_(std::move(parts)),
        grid_rows_(CeilDiv(parts_.stack.n, parts_.block.rows)),
        grid_columns_(CeilDiv(parts_.stack.k, parts_.block.columns)) {}

  DType type() const override { return parts_.type; }

  void ReadFloats(int64_t first, const Matrix& out) const override {
    parts_.numbers(first, out);
    const std::vector<int32_t> groups = ReadGroups();
    const int64_t top = GridRow(first);
    const int64_t height = GridRow(first + out.rows - 1) - top + 1;
    const std::vector<float> scales = ReadScales(top, height);
    std::vector<float> zeros(scales.size());
    if (parts_.zeros) parts_.zeros(top, GridView(zeros));
    for (int64_t row = 0; row < out.rows; ++row) {
      const int64_t start = (GridRow(first + row) - top) * grid_columns_;
      const float* scale = &scales[start];
      const float* zero = &zeros[start];
      float* values = out.Row(row);
      for (int64_t k = 0; k < out.columns; ++k) {
        values[k] = Canonical((values[k] - zero[groups[k]]) * scale[groups[k]]);
      }
    }
  }

 private:
  int64_t GridRow(int64_t row) const {
    return (row / parts_.stack.n * grid_rows_) + (row % parts_.stack.n / parts_.block.rows);
  }

  Matrix GridView(std::vector<float>& values) const {
    return {.data = values.data(),
            .rows = std::ssize(values) / grid_columns_,
            .columns = grid_columns_};
  }

  std::vector<float> ReadScales(int64_t top, int64_t height) const {
    std::vector<float> scales(height * grid_columns_);
    parts_.scales(top, GridView(scales));
    if (!std::ranges::all_of(scales, IsUsable)) {
      throw parts_.scale_tensor.Bad("holds a scale that is infinite or NaN");
    }
    if (!parts_.global_scale) return scales;
    float global = 0;
    for (int64_t row = 0; row < height; ++row) {
      if (row == 0 || (top + row) % grid_rows_ == 0) {
        ElementRows (*parts_.global_scale)((top + row) / grid_rows_,
                                           {.data = &global, .rows = 1, .columns = 1});
      }
      for (float& scale : std::span(GridView(scales).Row(row), grid_columns_)) {
        scale = parts_.global_scale_divides ? scale / global : scale * global;
        if (!IsUsable(scale)) throw parts_.global_scale->Bad("makes a scale infinite or NaN");
      }
    }
    return scales;
  }

  static bool IsUsable(float scale) { return IsFinite(scale); }

  std::vector<int32_t> ReadGroups() const {
    std::vector<int32_t> groups(parts_.stack.k, -1);
    if (parts_.groups) {
      const std::string bytes = parts_.groups->Read(0, std::ssize(BytesOf(groups)));
      memcpy(groups.data(), bytes.data(), bytes.size());
    }
    const bool is_unset = (!parts_.groups || parts_.may_leave_groups_unset) &&
                          std::ranges::count(groups, -1) == parts_.stack.k;
    for (int64_t k = 0; k < parts_.stack.k; ++k) {
      if (is_unset) groups[k] = static_cast<int32_t>(k / parts_.block.columns);
      if (parts_.groups && (groups[k] < 0 || groups[k] >= grid_columns_)) {
        throw parts_.groups->Bad("puts column ", k, " in group ", groups[k],
                                 ", but the groups run from 0 to ", grid_columns_ - 1);
      }
    }
    return groups;
  }

  ScaledParts parts_;
  int64_t grid_rows_;
  int64_t grid_columns_;
};

}  // namespace

ScaleBlock ScaleBlock::Read(const JsonValue& pair) {
  const std::vector<JsonValue> sides = pair.Items();
  if (sides.size() != 2) throw pair.Bad("must list a block's rows and its columns");
  return {.rows = sides[0].Integer(1, kMaxBlockSide),
          .columns = sides[1].Integer(1, kMaxBlockSide)};
}

ScaleBlock ScaleBlock::ReadGroup(const std::optional<JsonValue>& size, int64_t fallback) {
  const int64_t columns = size ? size->Integer(-1, kMaxBlockSide) : fallback;
  if (size && columns == 0) throw size->Bad("must be positive, or -1 for whole rows");
  return {.rows = 1, .columns = columns < 0 ? kAll : columns};
}

MatrixStack::MatrixStack(const Storage& storage) : leading(storage.shape) {
  for (int64_t* side : {&k, &n}) {
    if (leading.empty()) break;
    *side = leading.back();
    leading.pop_back();
  }
  if (storage.is_transposed) std::swap(n, k);
}

Shape MatrixStack::With(const Shape& last) const {
  Shape shape = leading;
  shape.insert(shape.end(), last.begin(), last.end());
  return shape;
}

Shape MatrixStack::Grid(const ScaleBlock& block) const {
  return With({CeilDiv(n, block.rows), CeilDiv(k, block.columns)});
}

ScaleBlock MatrixStack::WholeOrRow(const FileTensor& scales) const {
  return {.rows = WithoutOnes(scales.stored->shape) == WithoutOnes(leading) ? ScaleBlock::kAll : 1};
}

ScaledParts WithScales(const MatrixStack& stack, const ScaleBlock& block, NumberRows numbers,
                       const FileTensor& scales) {
  ExpectType(scales, {"F32", "BF16", "F16", "F8_E4M3", "F8_E8M0", "U8"});
  ExpectGrid(scales, stack.Grid(block));
  return {.stack = stack,
          .block = block,
          .numbers = std::move(numbers),
          .scale_tensor = scales,
          .scales = ElementRows(scales)};
}

ScaledParts ScaledElements(const Storage& storage, const ScaleBlock& block,
                           const FileTensor& elements, const FileTensor& scales) {
  ExpectUntransposed(storage, elements);
  elements.ExpectShape(storage.shape);
  return WithScales(MatrixStack(storage), block, ElementRows(elements), scales);
}

ScaledParts ScaledFp4(const Storage& storage, int64_t group, const FileTensor& packed,
                      const FileTensor& scales) {
  ExpectUntransposed(storage, packed);
  const MatrixStack stack(storage);
  const int64_t row_bytes = CeilDiv(stack.k, 2);
  ExpectPacked(packed, "U8", stack.With({stack.n, row_bytes}));
  return WithScales(stack, {.rows = 1, .columns = group},
                    PackedRows(packed, E2m1Coding(), row_bytes), scales);
}

std::unique_ptr<RowReader> ReadScaledRows(ScaledParts parts) {
  if (parts.groups) ExpectPacked(*parts.groups, "I32", {parts.stack.k});
  if (parts.global_scale) {
    ExpectType(*parts.global_scale, {"F32", "BF16", "F16"});
    ExpectGrid(*parts.global_scale, parts.stack.With({1}));
  }
  return std::make_unique<ScaledRows>(std::move(parts));
}

void ExpectType(const FileTensor& tensor, std::initializer_list<std::string_view> types) {
  if (std::ranges::count(types, tensor.stored->type) != 0) return;
  throw tensor.Bad("is ", tensor.stored->type, ", but ", kQuantizationConfig, " calls for ",
                   Join(types, " or "));
}

void ExpectPacked(const FileTensor& tensor, std::string_view type, const Shape& shape) {
  ExpectType(tensor, {type});
  tensor.ExpectShape(shape, kQuantizationConfig);
}

void ExpectGrid(const FileTensor& tensor, const Shape& shape) {
  if (WithoutOnes(tensor.stored->shape) != WithoutOnes(shape)) {
    tensor.ExpectShape(shape, kQuantizationConfig);
  }
}

void ExpectUntransposed(const Storage& storage, const FileTensor& tensor) {
  if (storage.is_transposed) {
    throw tensor.Bad("is quantised in a format that is not supported for transposed weights");
  }
}

}  // namespace reprofarm
