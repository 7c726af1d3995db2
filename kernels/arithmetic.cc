#include "kernels/arithmetic.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/format/suggest.h"
#include "kernels/math/integer.h"
#include "kernels/multiplier.h"
#include "kernels/vendor/blas.h"

namespace reprofarm {
namespace {

// Keys are stored as [head][slot / kKeyBlock][size][kKeyBlock], so that neighbouring lanes read
// neighbouring keys, and values as [head][slot][PaddedSize()].
KvCache OrderedCacheShape(const Backend& /*backend*/, const Heads& heads, int64_t slots) {
  Tensor keys = Tensor::RowMajor(nullptr, DType::kF32, heads.keys * slots, heads.size);
  Tensor values = keys;
  keys.layout.panel_shift = std::countr_zero(unsigned{kKeyBlock});
  values.layout.padded_columns = heads.PaddedSize();
  return {keys, values, slots};
}

KvCache ScaledCacheShape(const Backend& backend, const Heads& heads, int64_t slots) {
  return backend.BlockCacheShape(heads, slots);
}

constexpr AttentionMethod kOrderedAttention = {OrderedCacheShape, &DeviceOperations::Attend};

// With no type, the operands are FP32. Some generations keep only 14 bits of an FP8 sum.
constexpr ExactRange ExactRangeOf(std::optional<TensorType> type) {
  if (!type) return {.operand_bits = 24, .sum_bits = 24};
  return {.operand_bits = FieldsOf(*type).fraction + 1,
          .sum_bits = ElementBytes(*type) == 1 ? 14 : 24};
}

template <TensorType kType>
constexpr Arithmetic OnTensorCores(std::string_view name) {
  return {.name = name,
          .version = 1,
          .same_bits = BitPromise::kOnOneArchitecture,
          .tensor_type = kType,
          .exact = ExactRangeOf(kType),
          .open_multiplier = [](Backend& backend) { return OpenTensorMultiplier(backend, kType); },
          .attention = kOrderedAttention};
}

template <TensorType kType>
std::unique_ptr<Multiplier> OpenEncodingMultiplier(Backend& backend) {
  return OpenVendorTensorMultiplier(backend, kType);
}

constexpr Arithmetic ByVendor(std::string_view name, std::optional<TensorType> type,
                              std::unique_ptr<Multiplier> (*open_multiplier)(Backend&)) {
  return {.name = name,
          .version = 1,
          .same_bits = BitPromise::kOnOnePlatform,
          .tensor_type = type,
          .exact = ExactRangeOf(type),
          .open_multiplier = open_multiplier,
          .attention = kOrderedAttention,
          .recomputed_as = kDefaultArithmetic};
}

constexpr std::array kArithmetics = {
    Arithmetic{.name = kDefaultArithmetic,
               .version = 1,
               .same_bits = BitPromise::kEverywhere,
               .exact = ExactRangeOf(std::nullopt),
               .open_multiplier = OpenOrderedMultiplier,
               .attention = kOrderedAttention},
    Arithmetic{.name = "integer",
               .version = 1,
               .same_bits = BitPromise::kEverywhere,
               .max_depth = kMaxIntegerDepth,
               .open_multiplier = OpenIntegerMultiplier,
               .attention = kOrderedAttention},
    Arithmetic{.name = "block",
               .version = 1,
               .same_bits = BitPromise::kEverywhere,
               .open_multiplier = OpenBlockMultiplier,
               .attention = {ScaledCacheShape, &DeviceOperations::BlockAttend}},
    OnTensorCores<TensorType::kBf16>("tensor-bf16"),
    OnTensorCores<TensorType::kF16>("tensor-f16"),
    OnTensorCores<TensorType::kTf32>("tensor-tf32"),
    OnTensorCores<TensorType::kE4m3>("tensor-e4m3"),
    OnTensorCores<TensorType::kE5m2>("tensor-e5m2"),
    ByVendor("vendor-bf16", TensorType::kBf16, OpenVendorBf16Multiplier),
    ByVendor("vendor-f16", TensorType::kF16, OpenEncodingMultiplier<TensorType::kF16>),
    ByVendor("vendor-tf32", TensorType::kTf32, OpenEncodingMultiplier<TensorType::kTf32>),
    ByVendor("vendor-fp8", TensorType::kE4m3, OpenEncodingMultiplier<TensorType::kE4m3>),
    ByVendor("vendor-fp32", std::nullopt, OpenVendorFp32Multiplier),
    ByVendor("layercast", std::nullopt, OpenLayerCastMultiplier),
};

}  // namespace

std::vector<std::string> ArithmeticNames() {
  std::vector<std::string> names(kArithmetics.size());
  std::ranges::transform(kArithmetics, names.begin(), &Arithmetic::name);
  return names;
}

const Arithmetic* FindArithmetic(std::string_view name) {
  const auto* found = std::ranges::find(kArithmetics, name, &Arithmetic::name);
  return found == kArithmetics.end() ? nullptr : found;
}

const Arithmetic& ArithmeticNamed(std::string_view name) {
  if (const Arithmetic* arithmetic = FindArithmetic(name)) return *arithmetic;
  throw BadInput("unknown arithmetic \"", name, '"', Suggest(name, ArithmeticNames()));
}

bool IsReproducible(std::string_view name) {
  const Arithmetic* arithmetic = FindArithmetic(name);
  return arithmetic != nullptr && arithmetic->same_bits == BitPromise::kEverywhere;
}

bool IsVendors(std::string_view name) {
  const Arithmetic* arithmetic = FindArithmetic(name);
  return arithmetic == nullptr || arithmetic->same_bits == BitPromise::kOnOnePlatform;
}

std::unique_ptr<Multiplier> OpenMultiplier(Backend& backend, std::string_view name) {
  const Arithmetic* arithmetic = FindArithmetic(name);
  if (arithmetic == nullptr ||
      (arithmetic->tensor_type && IsVendors(name) && !backend.info().is_gpu)) {
    throw Error(ErrorKind::kNotFound, backend.info().id, " has no arithmetic \"", name, '"',
                arithmetic == nullptr ? "" : "; it needs a GPU");
  }
  return arithmetic->open_multiplier(backend);
}

}  // namespace reprofarm
