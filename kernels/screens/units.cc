#include "kernels/screens/units.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/format/suggest.h"

namespace reprofarm {
namespace {

constexpr std::array kUnits = {
    Unit{"tensor-bf16", UnitKind::kTensor, TensorType::kBf16},
    Unit{"tensor-f16", UnitKind::kTensor, TensorType::kF16},
    Unit{"tensor-tf32", UnitKind::kTensor, TensorType::kTf32},
    Unit{"tensor-e4m3", UnitKind::kTensor, TensorType::kE4m3},
    Unit{"tensor-e5m2", UnitKind::kTensor, TensorType::kE5m2},
    Unit{"int8", UnitKind::kInt8},
    Unit{"fp32", UnitKind::kFp32},
    Unit{"fp64", UnitKind::kFp64},
    Unit{"integer", UnitKind::kInteger},
    Unit{"conversions", UnitKind::kConversions},
    Unit{"special", UnitKind::kSpecial},
    Unit{"shuffles", UnitKind::kShuffles},
    Unit{"atomics", UnitKind::kAtomics},
    Unit{"shared-memory", UnitKind::kSharedMemory},
};

}  // namespace

std::span<const Unit> Units() { return kUnits; }

const Unit* FindUnit(std::string_view name) {
  const auto* found = std::ranges::find(kUnits, name, &Unit::name);
  return found == kUnits.end() ? nullptr : found;
}

const Unit& UnitNamed(std::string_view name) {
  if (const Unit* unit = FindUnit(name)) return *unit;
  std::vector<std::string> names(kUnits.size());
  std::ranges::transform(kUnits, names.begin(), &Unit::name);
  throw BadInput("unknown unit \"", name, '"', Suggest(name, names));
}

}  // namespace reprofarm
