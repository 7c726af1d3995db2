// MXFP4 as gpt-oss stores its experts: blocks of 32 E2M1 numbers, each with a power of two.
#include "model/checkpoint/quantized/format.h"
#include "model/checkpoint/quantized/scaled_rows.h"

namespace reprofarm {
namespace {

class Mxfp4Format final : public WeightFormat {
 public:
  std::string CanonicalText() const override { return "mxfp4"; }

  // The blocks run along K, even where the tensor that they stand for is transposed.
  std::unique_ptr<RowReader> Open(const Storage& storage, TensorIndex& index) const override {
    const std::optional<FileTensor> blocks = index.TakeIfAny(storage.name + "_blocks");
    if (!blocks) return nullptr;
    const FileTensor scales = index.Take(storage.name + "_scales", kQuantizationConfig);
    const MatrixStack stack(storage);
    const int64_t groups = CeilDiv(stack.k, kMxGroup);
    ExpectPacked(*blocks, "U8", stack.With({stack.n, groups, kMxGroup / 2}));
    ExpectType(scales, {"U8", "F8_E8M0"});
    ScaledParts parts =
        WithScales(stack, {.rows = 1, .columns = kMxGroup},
                   PackedRows(*blocks, E2m1Coding(), groups * kMxGroup / 2), scales);
    parts.type = DType::kBf16;
    return ReadScaledRows(std::move(parts));
  }
};

}  // namespace

std::unique_ptr<WeightFormat> ReadMxfp4Format(const JsonValue& /*json*/) {
  return std::make_unique<Mxfp4Format>();
}

}  // namespace reprofarm
