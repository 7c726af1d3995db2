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

constexpr std::array kArithmetics = {
    Arithmetic{.name = kDefaultArithmetic,
               .version = 1,
               .same_bits = BitPromise::kEverywhere,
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
    Arithmetic{.name = "vendor-bf16",
               .version = 1,
               .same_bits = BitPromise::kOnOnePlatform,
               .needs_gpu = true,
               .open_multiplier = OpenVendorBf16Multiplier,
               .attention = kOrderedAttention,
               .recomputed_as = kDefaultArithmetic},
    Arithmetic{.name = "vendor-fp32",
               .version = 1,
               .same_bits = BitPromise::kOnOnePlatform,
               .open_multiplier = OpenVendorFp32Multiplier,
               .attention = kOrderedAttention,
               .recomputed_as = kDefaultArithmetic},
    Arithmetic{.name = "layercast",
               .version = 1,
               .same_bits = BitPromise::kOnOnePlatform,
               .open_multiplier = OpenLayerCastMultiplier,
               .attention = kOrderedAttention,
               .recomputed_as = kDefaultArithmetic},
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

std::unique_ptr<Multiplier> OpenMultiplier(Backend& backend, std::string_view name) {
  const Arithmetic* arithmetic = FindArithmetic(name);
  if (arithmetic == nullptr || (arithmetic->needs_gpu && !backend.info().is_gpu)) {
    throw Error(ErrorKind::kNotFound, backend.info().id, " has no arithmetic \"", name, '"',
                arithmetic == nullptr ? "" : "; it needs a GPU");
  }
  return arithmetic->open_multiplier(backend);
}

}  // namespace reprofarm
