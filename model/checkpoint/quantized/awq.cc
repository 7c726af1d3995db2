// AWQ in its GEMM layout: eight rows of one column in each word.
#include "model/checkpoint/quantized/format.h"
#include "model/checkpoint/quantized/qweight.h"
#include "model/checkpoint/refusals.h"

namespace reprofarm {
namespace {

class AwqFormat final : public WeightFormat {
 public:
  explicit AwqFormat(const JsonValue& json)
      : block_(ScaleBlock::ReadGroup(json.Find("group_size"), 128)) {
    for (const char* key : {"version", "format", "checkpoint_format"}) {
      ReadChoice(json, key, {"gemm"});
    }
    const std::optional<JsonValue> backend = json.Find("backend");
    if (backend && backend->String() == "llm-awq") {
      throw backend->Bad("reprofarm does not support the layout of llm-awq");
    }
    const std::optional<JsonValue> bits = json.Find("bits");
    if (bits && bits->Integer(1, 32) != kBits) throw bits->Bad("reprofarm reads AWQ with 4 bits");
    if (!json.BoolOr("zero_point", true)) {
      throw json.Get("zero_point").Bad("reprofarm does not support AWQ without zero points");
    }
    RefuseIfSet(json, "rotation", "rotated weights");
  }

  std::string CanonicalText() const override { return Cat("awq,", block_.Text()); }

  std::unique_ptr<RowReader> Open(const Storage& storage, TensorIndex& index) const override {
    constexpr ColumnPacking kPacking = {.is_transposed = true, .is_interleaved = true};
    const std::optional<FileTensor> weight = index.TakeIfAny(ModuleOf(storage.name) + ".qweight");
    if (!weight) return nullptr;
    ScaledParts parts = TakeGroupScales(storage, block_, kBits, kPacking, index);
    ExpectPacked(*weight, "I32", {parts.stack.k, CeilDiv(parts.stack.n * kBits, 32)});
    parts.numbers = PackedColumns(*weight, IntegerCoding(kBits), kPacking);
    return ReadScaledRows(std::move(parts));
  }

 private:
  static constexpr int64_t kBits = 4;

  ScaleBlock block_;
};

}  // namespace

std::unique_ptr<WeightFormat> ReadAwqFormat(const JsonValue& json) {
  return std::make_unique<AwqFormat>(json);
}

}  // namespace reprofarm
