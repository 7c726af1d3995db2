#include "kernels/arithmetic.h"

#include <algorithm>
#include <array>

#include "base/format/suggest.h"
#include "kernels/math/integer.h"
#include "kernels/multiplier.h"
#include "kernels/vendor/blas.h"

namespace reprofarm {
namespace {

constexpr AttentionMethod kOrderedAttention = {.cache_type = DType::kF32,
                                               .prepare_heads = &DeviceOperations::PrepareHeads,
                                               .attend = &DeviceOperations::Attend};

constexpr std::array kArithmetics = {
    Arithmetic{.name = kDefaultArithmetic,
               .version = 1,
               .same_bits = SameBits::kEverywhere,
               .open_multiplier = OpenOrderedMultiplier,
               .attention = kOrderedAttention},
    Arithmetic{.name = "integer",
               .version = 1,
               .same_bits = SameBits::kEverywhere,
               .max_depth = kMaxIntegerDepth,
               .open_multiplier = OpenIntegerMultiplier,
               .attention = kOrderedAttention},
    Arithmetic{.name = "vendor-bf16",
               .version = 1,
               .same_bits = SameBits::kOnOnePlatform,
               .needs_gpu = true,
               .open_multiplier = OpenVendorBf16Multiplier,
               .attention = kOrderedAttention,
               .recomputed_as = kDefaultArithmetic},
    Arithmetic{.name = "vendor-fp32",
               .version = 1,
               .same_bits = SameBits::kOnOnePlatform,
               .open_multiplier = OpenVendorFp32Multiplier,
               .attention = kOrderedAttention,
               .recomputed_as = kDefaultArithmetic},
    Arithmetic{.name = "layercast",
               .version = 1,
               .same_bits = SameBits::kOnOnePlatform,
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
  return arithmetic != nullptr && arithmetic->same_bits == SameBits::kEverywhere;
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
