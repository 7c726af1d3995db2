// FP8 and NVFP4 as NVIDIA's Model Optimizer stores them.
#include "model/checkpoint/quantized/format.h"
#include "model/checkpoint/quantized/scaled_rows.h"
#include "model/checkpoint/refusals.h"

namespace reprofarm {
namespace {

// A tensor's type and the shape of its scales show its algorithm, unless it has blocks of FP8.
class ModelOptFormat final : public WeightFormat {
 public:
  explicit ModelOptFormat(const JsonValue& json) {
    const std::optional<JsonValue> algorithm = json.Find("quant_algo");
    if (!algorithm) return;  // Only the KV cache is quantised.
    is_quantized_ = true;
    const std::string name =
        ReadChoice(*algorithm, {"fp8", "fp8_per_channel_per_token", "fp8_pb_wo", "nvfp4",
                                "w4a16_nvfp4", "mixed_precision"});
    if (name == "fp8_pb_wo") {
      const int64_t side = ScaleBlock::ReadGroup(json.Find("group_size"), 128).columns;
      fp8_block_ = {.rows = side, .columns = side};
    }
    if (name != "mixed_precision") return;
    for (const auto& [module, layer] : json.Get("quantized_layers").Members()) {
      ReadChoice(layer.Get("quant_algo"),
                 {"fp8", "fp8_per_channel_per_token", "nvfp4", "w4a16_nvfp4"});
    }
  }

  std::string CanonicalText() const override {
    return is_quantized_ ? Cat("modelopt,", fp8_block_ ? fp8_block_->Text() : "") : "";
  }

  std::unique_ptr<RowReader> Open(const Storage& storage, TensorIndex& index) const override {
    const std::optional<FileTensor> weight = index.TakeIfAny(storage.name);
    if (!is_quantized_ || !weight) return nullptr;
    if (!IsFp8(*weight) && weight->stored->type != "U8") return nullptr;
    const FileTensor scales = index.Take(storage.name + "_scale", kQuantizationConfig);
    if (IsFp8(*weight)) {
      const ScaleBlock block = fp8_block_.value_or(MatrixStack(storage).WholeOrRow(scales));
      return ReadScaledRows(ScaledElements(storage, block, *weight, scales));
    }
    ExpectType(scales, {"F8_E4M3"});
    ScaledParts parts = ScaledFp4(storage, kNvfp4Group, *weight, scales);
    parts.global_scale = index.Take(storage.name + "_scale_2", kQuantizationConfig);
    return ReadScaledRows(std::move(parts));
  }

 private:
  bool is_quantized_ = false;
  std::optional<ScaleBlock> fp8_block_;
};

}  // namespace

std::unique_ptr<WeightFormat> ReadModelOptFormat(const JsonValue& json) {
  return std::make_unique<ModelOptFormat>(json);
}

}  // namespace reprofarm
