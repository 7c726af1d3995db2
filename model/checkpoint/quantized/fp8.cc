// FP8 as transformers, vLLM and FBGEMM store it: a scale for each matrix, row or block.
#include "model/checkpoint/quantized/format.h"
#include "model/checkpoint/quantized/scaled_rows.h"
#include "model/checkpoint/refusals.h"

namespace reprofarm {
namespace {

class Fp8Format final : public WeightFormat {
 public:
  explicit Fp8Format(const JsonValue& json) {
    ReadChoice(json, "expert_dtype", {"fp8"});
    if (const auto block = json.Find("weight_block_size")) {
      block_ = ScaleBlock::Read(*block);
      inverse_block_ = block_;
    } else if (!json.IsNull("weight_block_size")) {
      inverse_block_ = {.rows = 128, .columns = 128};  // This is the default of transformers.
    }
  }

  std::string CanonicalText() const override {
    return Cat("fp8,", block_ ? block_->Text() : "", ',',
               inverse_block_ ? inverse_block_->Text() : "");
  }

  std::unique_ptr<RowReader> Open(const Storage& storage, TensorIndex& index) const override {
    const std::optional<FileTensor> weight = index.TakeIfAny(storage.name);
    if (!weight || !IsFp8(*weight)) return nullptr;
    // Either kind of scale multiplies, despite the name of one.
    const bool is_inverse = !index.Has(storage.name + "_scale");
    const FileTensor scales =
        index.Take(storage.name + (is_inverse ? "_scale_inv" : "_scale"), kQuantizationConfig);
    const ScaleBlock block =
        (is_inverse ? inverse_block_ : block_).value_or(MatrixStack(storage).WholeOrRow(scales));
    return ReadScaledRows(ScaledElements(storage, block, *weight, scales));
  }

 private:
  // The blocks of `weight_scale` and of `weight_scale_inv`. Without one, the scales' shape decides.
  std::optional<ScaleBlock> block_;
  std::optional<ScaleBlock> inverse_block_;
};

}  // namespace

std::unique_ptr<WeightFormat> ReadFp8Format(const JsonValue& json) {
  return std::make_unique<Fp8Format>(json);
}

}  // namespace reprofarm
