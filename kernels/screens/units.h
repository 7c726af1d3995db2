// The units of a multiprocessor that a screen can test.
#pragma once

#include <span>
#include <string_view>

#include "kernels/math/tensor_types.h"

namespace reprofarm {

enum class UnitKind {
  kTensor,
  kInt8,
  kFp32,
  kFp64,
  kInteger,
  kConversions,
  kSpecial,
  kShuffles,
  kAtomics,
  kSharedMemory,
};

struct Unit {
  std::string_view name;
  UnitKind kind;
  TensorType type = TensorType::kF16;  // Only for kTensor.

  // Whether a CPU has such a unit. A CPU that emulates tensor cores has those too.
  bool IsOnCpus() const { return kind >= UnitKind::kFp32 && kind <= UnitKind::kConversions; }
  // Whether the host can compute its bits. No specification gives those of the special functions.
  bool IsSpecified() const { return kind != UnitKind::kSpecial; }
  // Whether each architecture may give other bits.
  bool DiffersByArchitecture() const { return kind == UnitKind::kTensor || !IsSpecified(); }
};

std::span<const Unit> Units();

// Returns null if this build has no such unit.
const Unit* FindUnit(std::string_view name);
// Throws ErrorKind::kBadInput, with the choices, if this build has no such unit.
const Unit& UnitNamed(std::string_view name);

}  // namespace reprofarm
