// The formats of the compressed-tensors library, which llm-compressor writes.
#include <cstring>
#include <set>

#include "model/checkpoint/quantized/format.h"
#include "model/checkpoint/quantized/scaled_rows.h"
#include "model/checkpoint/refusals.h"

namespace reprofarm {
namespace {

constexpr size_t kMaxSchemes = 16;

// The `weights` of one of the config's groups.
struct WeightScheme {
  bool is_float = false;
  int64_t bits = 8;
  ScaleBlock block;
  bool needs_zeros = false;
  bool needs_groups = false;

  auto operator<=>(const WeightScheme&) const = default;
};

ScaleBlock ReadSchemeBlock(const JsonValue& weights) {
  const std::optional<JsonValue> size = weights.Find("group_size");
  const std::optional<JsonValue> stated = weights.Find("strategy");
  if (!stated) return size ? ScaleBlock::ReadGroup(size, -1) : ScaleBlock();
  const std::string strategy =
      ReadChoice(*stated, {"tensor", "channel", "group", "tensor_group", "block"});
  if (strategy == "tensor") return {};
  if (strategy == "channel") return {.rows = 1};
  if (strategy == "block") return ScaleBlock::Read(weights.Get("block_structure"));
  return ScaleBlock::ReadGroup(weights.Get("group_size"), -1);
}

WeightScheme ReadScheme(const JsonValue& weights) {
  const std::optional<JsonValue> bits = weights.Find("num_bits");
  const std::optional<JsonValue> order = weights.Find("actorder");
  const bool is_reordered =
      order && (order->IsString() ? order->String() == "group" || order->String() == "dynamic"
                                  : order->Bool());
  const WeightScheme scheme{.is_float = ReadChoice(weights, "type", {"int", "float"}) == "float",
                            .bits = bits ? bits->Integer(1, 8) : 8,
                            .block = ReadSchemeBlock(weights),
                            .needs_zeros = !weights.BoolOr("symmetric", true),
                            .needs_groups = is_reordered};
  const bool is_fp4 = scheme.bits == 4 && scheme.block.rows == 1 &&
                      (scheme.block.columns == kMxGroup || scheme.block.columns == kNvfp4Group);
  if (scheme.is_float && scheme.bits != 8 && !is_fp4) {
    throw weights.Bad("floats must have 8 bits, or 4 bits in groups of 16 or 32");
  }
  RefuseIfSet(weights, "dynamic", "weights that are quantised as they are used");
  return scheme;
}

void CheckFormatName(const JsonValue& json) {
  ReadChoice(
      json, "format",
      {"float-quantized", "int-quantized", "naive-quantized", "pack-quantized",
       "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized", "mixed-precision"});
}

// The library keeps the unpacked shape, which alone tells apart widths that fill the same words.
void CheckStatedShape(const FileTensor& stated, const Shape& shape) {
  ExpectType(stated, {"I64", "I32"});
  stated.ExpectShape({std::ssize(shape)}, kQuantizationConfig);
  const std::string bytes = stated.Read(0, stated.stored->bytes);
  const size_t size = bytes.size() / shape.size();
  Shape values(shape.size());
  for (size_t i = 0; i < values.size(); ++i) memcpy(&values[i], &bytes[i * size], size);
  if (values != shape) {
    throw stated.Bad("says ", ShapeText(values), ", but config.json calls for ", ShapeText(shape));
  }
}

ScaledParts TakeSchemeNumbers(const WeightScheme& scheme, const Storage& storage,
                              const FileTensor& weight, TensorIndex& index) {
  const FileTensor scales = index.Take(storage.name + "_scale", kQuantizationConfig);
  if (scheme.is_float && scheme.bits == 4) {
    ScaledParts parts = ScaledFp4(storage, scheme.block.columns, weight, scales);
    if (scheme.block.columns == kMxGroup) {
      ExpectType(scales, {"U8", "F8_E8M0"});
      parts.type = DType::kBf16;
    } else {
      ExpectType(scales, {"F8_E4M3"});
      parts.global_scale = index.Take(storage.name + "_global_scale", kQuantizationConfig);
      parts.global_scale_divides = true;
    }
    return parts;
  }
  if (scheme.is_float || !index.Has(storage.name + "_packed")) {
    ExpectType(weight, {scheme.is_float ? "F8_E4M3" : "I8"});
    return ScaledElements(storage, scheme.block, weight, scales);
  }
  ExpectUntransposed(storage, weight);
  const MatrixStack stack(storage);
  const int64_t words = CeilDiv(stack.k * scheme.bits, 32);
  ExpectPacked(weight, "I32", stack.With({stack.n, words}));
  return WithScales(stack, scheme.block,
                    PackedRows(weight, IntegerCoding(scheme.bits, /*is_centred=*/true), 4 * words),
                    scales);
}

NumberRows ReadSchemeZeros(const WeightScheme& scheme, const MatrixStack& stack,
                           const FileTensor& zeros) {
  const Shape grid = stack.Grid(scheme.block);
  if (zeros.stored->type == "I32" && !scheme.is_float && scheme.block.rows == 1) {
    if (!stack.leading.empty()) throw zeros.Bad("is packed, which is not supported for a stack");
    ExpectPacked(zeros, "I32", {CeilDiv(stack.n * scheme.bits, 32), grid.back()});
    return PackedColumns(zeros, IntegerCoding(scheme.bits, /*is_centred=*/true), {});
  }
  ExpectType(zeros, {scheme.is_float ? "F8_E4M3" : "I8"});
  ExpectGrid(zeros, grid);
  return ElementRows(zeros);
}

ScaledParts TakeSchemeParts(const WeightScheme& scheme, const Storage& storage,
                            const FileTensor& weight, TensorIndex& index) {
  ScaledParts parts = TakeSchemeNumbers(scheme, storage, weight, index);
  const std::string zeros = storage.name + "_zero_point";
  if (scheme.needs_zeros || index.Has(zeros)) {
    parts.zeros = ReadSchemeZeros(scheme, parts.stack, index.Take(zeros, kQuantizationConfig));
    parts.type = DType::kF32;
  }
  const std::string groups = storage.name + "_g_idx";
  if (scheme.needs_groups || index.Has(groups)) {
    parts.groups = index.Take(groups, kQuantizationConfig);
    parts.may_leave_groups_unset = true;
  }
  return parts;
}

class CompressedTensorsFormat final : public WeightFormat {
 public:
  explicit CompressedTensorsFormat(const JsonValue& json) {
    RefuseIfSet(json, "transform_config", "transforms such as SpinQuant and QuIP");
    RefuseIfSet(json, "moe_sparsity_config", "pruned experts");
    if (const auto sparsity = json.Find("sparsity_config")) {
      ReadChoice(*sparsity, "format", {"dense"});
    }
    const std::optional<JsonValue> groups = json.Find("config_groups");
    if (!groups) return;
    for (const auto& [name, group] : groups->Members()) {
      const std::optional<JsonValue> weights = group.Find("weights");
      if (!weights) continue;
      CheckFormatName(group.Find("format") ? group : json);
      schemes_.insert(ReadScheme(*weights));
      if (schemes_.size() > kMaxSchemes) {
        throw groups->Bad("has more than the limit of ", kMaxSchemes, " schemes for weights");
      }
    }
  }

  std::string CanonicalText() const override {
    std::set<std::string> texts;
    for (const WeightScheme& scheme : schemes_) {
      texts.insert(Cat("compressed-tensors,", scheme.is_float ? "float" : "int", scheme.bits, ',',
                       scheme.block.Text()));
    }
    return Join(texts, ";");
  }

  std::unique_ptr<RowReader> Open(const Storage& storage, TensorIndex& index) const override {
    if (schemes_.empty()) return nullptr;
    std::optional<FileTensor> weight = index.TakeIfAny(storage.name + "_packed");
    if (!weight) {
      weight = index.TakeIfAny(storage.name);
      if (!weight || (!IsFp8(*weight) && weight->stored->type != "I8")) return nullptr;
    }
    if (const auto stated = index.TakeIfAny(storage.name + "_shape")) {
      CheckStatedShape(*stated, storage.shape);
    }
    return ReadScaledRows(TakeFittingParts(storage, *weight, index));
  }

 private:
  // The groups' targets name modules as they were in memory, which a checkpoint may have renamed.
  // So a weight has the scheme that fits the types and shapes of its tensors.
  ScaledParts TakeFittingParts(const Storage& storage, const FileTensor& weight,
                               TensorIndex& index) const {
    const MatrixStack stack(storage);
    std::optional<ScaledParts> fitting;
    std::set<Shape> readings;
    std::string complaint;
    for (const WeightScheme& scheme : schemes_) {
      try {
        fitting = TakeSchemeParts(scheme, storage, weight, index);
        readings.insert({weight.stored->type == "I32" ? scheme.bits : 0,
                         std::min(scheme.block.rows, stack.n),
                         std::min(scheme.block.columns, stack.k)});
      } catch (const Error& error) {
        if (schemes_.size() == 1) throw;
        complaint = error.what();
      }
    }
    if (!fitting) throw weight.Bad("fits none of config_groups; for one of them, ", complaint);
    if (readings.size() > 1) throw weight.Bad("fits several of config_groups, which differ");
    return *std::move(fitting);
  }

  std::set<WeightScheme> schemes_;
};

}  // namespace

std::unique_ptr<WeightFormat> ReadCompressedTensorsFormat(const JsonValue& json) {
  return std::make_unique<CompressedTensorsFormat>(json);
}

}  // namespace reprofarm
