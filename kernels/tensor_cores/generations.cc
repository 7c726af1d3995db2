#include "kernels/tensor_cores/generations.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>
#include <vector>

#include "base/error.h"

namespace reprofarm {
namespace {

constexpr TensorRule kGroupsOf8 = {.group = 8, .kept_bits = 24, .least_exponent = -132};
constexpr TensorRule kGroupsOf16 = {.group = 16, .kept_bits = 25, .least_exponent = -133};

constexpr std::array kGenerations = {
    GpuGeneration{.architecture = "sm_75",
                  .confirmed = Confirmed::kNever,
                  .f16 = kGroupsOf8,
                  .has_bf16_and_tf32 = false},
    GpuGeneration{
        .architecture = "sm_80", .confirmed = Confirmed::kOnOrdinaryValues, .f16 = kGroupsOf8},
    GpuGeneration{
        .architecture = "sm_86", .confirmed = Confirmed::kOnOrdinaryValues, .f16 = kGroupsOf8},
    GpuGeneration{
        .architecture = "sm_89",
        .confirmed = Confirmed::kOnOrdinaryValues,
        .f16 = kGroupsOf8,
        .fp8 = {{.group = 16, .kept_bits = 13, .least_exponent = -132, .result_bits = 13}}},
    GpuGeneration{
        .architecture = "sm_90",
        .confirmed = Confirmed::kOnAllValues,
        .f16 = kGroupsOf16,
        .fp8 = {{.group = 32, .kept_bits = 13, .least_exponent = -133, .result_bits = 13}}},
    GpuGeneration{
        .architecture = "sm_100",
        .confirmed = Confirmed::kOnOrdinaryValues,
        .f16 = kGroupsOf16,
        .fp8 = {{.group = 16, .kept_bits = 25, .least_exponent = -133, .goes_through_f16 = true}}},
    // The sources disagree on this FP8 rule.
    GpuGeneration{.architecture = "sm_120",
                  .confirmed = Confirmed::kNever,
                  .f16 = kGroupsOf16,
                  .fp8 = {{.group = 32, .kept_bits = 25, .least_exponent = -133}}},
};

// 90 for "sm_90", and 0 for a CPU.
int CapabilityOf(std::string_view architecture) {
  if (!architecture.starts_with("sm_")) return 0;
  int capability = 0;
  std::from_chars(architecture.data() + 3, architecture.data() + architecture.size(), capability);
  return capability;
}

}  // namespace

std::optional<TensorRule> GpuGeneration::RuleFor(TensorType type) const {
  if (type == TensorType::kF16) return f16;
  if (ElementBytes(type) == 1) return fp8;
  if (!has_bf16_and_tf32) return std::nullopt;
  TensorRule rule = f16;
  if (type == TensorType::kTf32) rule.group /= 2;
  return rule;
}

std::span<const GpuGeneration> Generations() { return kGenerations; }

const GpuGeneration& GenerationNamed(std::string_view architecture) {
  const auto* found = std::ranges::find(kGenerations, architecture, &GpuGeneration::architecture);
  if (found != kGenerations.end()) return *found;
  std::vector<std::string> names(kGenerations.size());
  std::ranges::transform(kGenerations, names.begin(), &GpuGeneration::architecture);
  throw BadInput("there is no model of the tensor cores of \"", architecture, "\"; choose from ",
                 Join(names, ", "));
}

std::optional<GpuGeneration> GenerationOf(std::string_view architecture) {
  std::optional<GpuGeneration> newest;
  for (const GpuGeneration& it : kGenerations) {
    if (CapabilityOf(it.architecture) <= CapabilityOf(architecture)) newest = it;
  }
  if (newest && newest->architecture != architecture) newest->confirmed = Confirmed::kNever;
  return newest;
}

TensorRule RuleOf(const GpuGeneration& generation, TensorType type) {
  if (const std::optional<TensorRule> rule = generation.RuleFor(type)) return *rule;
  throw Error(ErrorKind::kNotFound, "the tensor cores of ", generation.architecture, " have no ",
              NameOf(type));
}

std::string_view NameOf(TensorType type) {
  constexpr std::array<std::string_view, 5> kNames = {"bf16", "f16", "tf32", "e4m3", "e5m2"};
  return kNames.at(static_cast<size_t>(type));
}

}  // namespace reprofarm
