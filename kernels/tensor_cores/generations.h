// The rule by which each generation of tensor cores adds its products. docs/tensor-cores.md defines
// the rules, and gives their sources.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "kernels/math/tensor_types.h"

namespace reprofarm {

struct TensorRule {
  int group = 0;           // The products in one sum.
  int kept_bits = 0;       // The fraction bits that each term keeps, below the largest exponent.
  int least_exponent = 0;  // The largest exponent counts as at least this.
  int result_bits = 23;    // The fraction bits of the sum.
  // Whether 32 FP8 products are two FP16 groups from zero, to which the accumulator is then added.
  bool goes_through_f16 = false;

  bool operator==(const TensorRule&) const = default;
};

// The values on which a generation's rules were compared with real hardware.
enum class Confirmed { kNever, kOnOrdinaryValues, kOnAllValues };

struct GpuGeneration {
  std::string_view architecture;
  Confirmed confirmed;
  TensorRule f16;
  bool has_bf16_and_tf32 = true;
  std::optional<TensorRule> fp8;

  // Returns nothing if the generation lacks the type.
  std::optional<TensorRule> RuleFor(TensorType type) const;
};

// The generations whose rules are published, the oldest first.
std::span<const GpuGeneration> Generations();

// Throws ErrorKind::kBadInput, with the choices, unless the architecture is one of those.
const GpuGeneration& GenerationNamed(std::string_view architecture);

// The generation of a device. A GPU with no published rule gets the newest older generation, marked
// as never confirmed. A CPU has none.
std::optional<GpuGeneration> GenerationOf(std::string_view architecture);

// Throws ErrorKind::kNotFound if the generation lacks the type.
TensorRule RuleOf(const GpuGeneration& generation, TensorType type);

// "bf16", "f16", "tf32", "e4m3" or "e5m2".
std::string_view NameOf(TensorType type);

}  // namespace reprofarm
