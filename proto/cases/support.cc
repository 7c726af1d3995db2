#include "proto/cases/support.h"

#include "kernels/arithmetic.h"
#include "kernels/screens/units.h"
#include "kernels/tensor_cores/generations.h"
#include "proto/environment.h"

namespace reprofarm {
namespace {

// Whether the case may hold subnormals or infinities, or sums that underflow.
bool MayLeaveOrdinaryValues(const v1::Case& spec) {
  if (spec.has_model()) return TensorTypeOf(spec) == TensorType::kF16;
  const v1::GemmCase& gemm = spec.gemm();
  return !gemm.tensors().empty() || gemm.values() == v1::DISTRIBUTION_WIDE ||
         gemm.values() == v1::DISTRIBUTION_SUBNORMAL;
}

}  // namespace

std::string TensorArchitecture(std::string_view architecture, const EnvironmentSettings& settings) {
  const std::string emulated = SettingOf(settings, "emulates");
  return emulated.empty() ? std::string(architecture) : emulated;
}

std::optional<TensorType> TensorTypeOf(const v1::Case& spec) {
  if (const Unit* unit = FindUnit(spec.screen().unit()))
    return unit->kind == UnitKind::kTensor ? std::optional(unit->type) : std::nullopt;
  const Arithmetic* arithmetic = FindArithmetic(spec.arithmetic());
  return arithmetic == nullptr ? std::nullopt : arithmetic->tensor_type;
}

bool ExistsOn(const v1::Case& spec, std::string_view architecture,
              const EnvironmentSettings& settings) {
  const std::optional<TensorType> type = TensorTypeOf(spec);
  if (!type) {
    const Unit* unit = FindUnit(spec.screen().unit());
    return unit == nullptr || unit->IsOnCpus() || IsGpu(architecture);
  }
  const std::string cores = TensorArchitecture(architecture, settings);
  const std::optional<GpuGeneration> generation = GenerationOf(cores);
  if (!generation || !generation->RuleFor(*type)) return false;
  if (UsesLibrary(spec)) return IsGpu(architecture);
  // An emulator is a witness against real cards, so it runs only what is confirmed.
  if (!IsGpu(architecture)) return HasConfirmedRule(spec, cores);
  // Kernels that the driver compiled have only the instructions of sm_75.
  return SettingOf(settings, "jit") != "yes" || architecture == "sm_75";
}

bool UsesLibrary(const v1::Case& spec) {
  return !spec.arithmetic().empty() && IsVendors(spec.arithmetic());
}

bool DiffersByArchitecture(const v1::Case& spec) {
  if (const Unit* unit = FindUnit(spec.screen().unit())) return unit->DiffersByArchitecture();
  const Arithmetic* arithmetic = FindArithmetic(spec.arithmetic());
  return arithmetic != nullptr && arithmetic->same_bits == BitPromise::kOnOneArchitecture &&
         spec.gemm().values() != v1::DISTRIBUTION_EXACT;
}

bool HasConfirmedRule(const v1::Case& spec, std::string_view architecture) {
  const std::optional<GpuGeneration> generation = GenerationOf(architecture);
  if (!generation || !TensorTypeOf(spec)) return false;
  return generation->confirmed == Confirmed::kOnAllValues ||
         (generation->confirmed == Confirmed::kOnOrdinaryValues && !MayLeaveOrdinaryValues(spec));
}

}  // namespace reprofarm
