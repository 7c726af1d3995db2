// GPTQ, versions 1 and 2: several columns of one row in each word.
#include "model/checkpoint/quantized/format.h"
#include "model/checkpoint/quantized/qweight.h"
#include "model/checkpoint/refusals.h"

namespace reprofarm {
namespace {

void RefuseGptqVariants(const JsonValue& json) {
  RefuseIfSet(json, "is_marlin_format", "the layout of Marlin");
  RefuseIfSet(json, "rotation", "rotated weights");
  RefuseIfSet(json, "adapter", "an adapter inside the quantisation config");
  ReadChoice(json, "pack_dtype", {"int32"});
  const std::optional<JsonValue> overrides = json.Find("dynamic");
  if (!overrides) return;
  for (const auto& [pattern, settings] : overrides->Members()) {
    if (!pattern.starts_with("-:")) {
      throw settings.Bad("reprofarm does not support modules with settings of their own");
    }
  }
}

// AutoGPTQ writes a bias of zeros for a module that has none.
void TakeBiasOfZeros(const std::string& name, TensorIndex& index) {
  const std::optional<FileTensor> bias = index.Find(name);
  if (!bias || bias->stored->bytes > kMaxStagingBytes) return;
  if (bias->Read(0, bias->stored->bytes).find_first_not_of('\0') == std::string::npos) {
    index.Take(name);
  }
}

class GptqFormat final : public WeightFormat {
 public:
  explicit GptqFormat(const JsonValue& json)
      : bits_(json.Get("bits").Integer(1, 32)),
        block_(ScaleBlock::ReadGroup(json.Find("group_size"), 128)),
        needs_groups_(json.BoolOr("desc_act", false) && block_.columns != ScaleBlock::kAll),
        version_(ReadChoice(json, json.Find("checkpoint_format") ? "checkpoint_format" : "format",
                            {"gptq", "gptq_v2"})) {
    if (std::ranges::count(std::array{2, 3, 4, 8}, bits_) == 0) {
      throw json.Get("bits").Bad("reprofarm reads GPTQ with 2, 3, 4 or 8 bits");
    }
    RefuseGptqVariants(json);
  }

  std::string CanonicalText() const override {
    return Cat(version_, ',', bits_, ',', block_.Text());
  }

  std::unique_ptr<RowReader> Open(const Storage& storage, TensorIndex& index) const override {
    const std::string module = ModuleOf(storage.name);
    const std::optional<FileTensor> weight = index.TakeIfAny(module + ".qweight");
    if (!weight) return nullptr;
    ScaledParts parts = TakeGroupScales(
        storage, block_, bits_, {.is_transposed = true, .is_less_one = version_ == "gptq"}, index);
    ExpectPacked(*weight, "I32", {CeilDiv(parts.stack.k * bits_, 32), parts.stack.n});
    parts.numbers = TransposedPackedRows(*weight, IntegerCoding(bits_));
    if (needs_groups_ || index.Has(module + ".g_idx")) {
      parts.groups = index.Take(module + ".g_idx", kQuantizationConfig);
    }
    TakeBiasOfZeros(module + ".bias", index);
    return ReadScaledRows(std::move(parts));
  }

 private:
  int64_t bits_;
  ScaleBlock block_;
  bool needs_groups_;
  std::string version_;
};

}  // namespace

std::unique_ptr<WeightFormat> ReadGptqFormat(const JsonValue& json) {
  return std::make_unique<GptqFormat>(json);
}

}  // namespace reprofarm
