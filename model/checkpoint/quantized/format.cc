#include "model/checkpoint/quantized/format.h"

#include <array>

#include "model/checkpoint/refusals.h"
#include "model/checkpoint/weight_files.h"
#include "model/config/model_json.h"

namespace reprofarm {
namespace {

struct QuantizationMethod {
  std::string_view name;
  std::unique_ptr<WeightFormat> (*read)(const JsonValue&);
};

constexpr auto kMethods =
    std::to_array<QuantizationMethod>({{"fp8", ReadFp8Format},
                                       {"fbgemm_fp8", ReadFp8Format},
                                       {"compressed-tensors", ReadCompressedTensorsFormat},
                                       {"modelopt", ReadModelOptFormat},
                                       {"awq", ReadAwqFormat},
                                       {"gptq", ReadGptqFormat},
                                       {"mxfp4", ReadMxfp4Format}});

// Early versions of two libraries left the method's name out.
std::string MethodName(const JsonValue& json) {
  if (!json.Find("quant_method")) {
    if (json.Find("quant_algo")) return "modelopt";
    if (json.Find("load_in_4bit") || json.Find("load_in_8bit")) return "bitsandbytes";
  }
  return LowerCase(json.Get("quant_method").String());
}

std::optional<JsonValue> FindQuantizationConfig(const JsonValue& config) {
  if (auto own = config.Find("quantization_config")) return own;
  if (const auto text = config.Find("text_config")) return text->Find("quantization_config");
  // compressed-tensors once used this key, also for sparse models that are not quantised.
  const std::optional<JsonValue> older = config.Find("compression_config");
  return older && older->IsObject() && older->Find("config_groups") ? older : std::nullopt;
}

}  // namespace

std::unique_ptr<WeightFormat> ReadWeightFormat(const Path& folder) {
  const JsonValue config = ReadModelJson(folder / kConfigFile, kMaxConfigBytes);
  RefuseIfSet(config, "quantization", "MLX's quantised models");
  const std::optional<JsonValue> json = FindQuantizationConfig(config);
  if (!json) {
    if (!IsListed(folder / kQuantizationFile)) return nullptr;
    const JsonValue own = ReadModelJson(folder / kQuantizationFile, kMaxConfigBytes);
    return ReadModelOptFormat(own.Find("quant_algo") ? own : own.Get("quantization"));
  }
  const std::string name = MethodName(*json);
  std::vector<std::string_view> names;
  for (const QuantizationMethod& method : kMethods) {
    if (method.name == name) return method.read(*json);
    names.push_back(method.name);
  }
  throw json->Bad('"', name,
                  "\" quantised models are not supported; these are: ", Join(names, ", "));
}

bool IsActivationTensor(std::string_view name) {
  constexpr std::array kEndings = {
      "input_scale",      ".input_scale_ub", ".input_zero_point",  ".input_global_scale",
      "activation_scale", ".output_scale",   ".output_zero_point", ".prob_scale",
      ".q_scale",         ".k_scale",        ".v_scale",           ".kv_scale",
      ".q_zero_point",    ".k_zero_point",   ".v_zero_point",      ".k_proj.k_bias",
      ".v_proj.v_bias"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

}  // namespace reprofarm
