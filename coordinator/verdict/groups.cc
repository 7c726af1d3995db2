#include "coordinator/verdict/groups.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "base/text.h"
#include "proto/cases/case.h"

namespace reprofarm {
namespace {

// The settings of an environment that can change which kernels cuBLAS runs.
constexpr std::array kSteeringSettings = {"sm_count",
                                          "CUBLAS_WORKSPACE_CONFIG",
                                          "CUDA_FORCE_PTX_JIT",
                                          "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
                                          "NVIDIA_TF32_OVERRIDE",
                                          "CUBLAS_EMULATE_SINGLE_PRECISION",
                                          "CUBLAS_EMULATION_STRATEGY"};

// The architecture is left out: a GPU's follows from its model, and the back ends of one processor
// call the same library.
std::string PlatformOf(const v1::Environment& environment, const v1::Outcome& outcome,
                       const v1::SuiteCase& suite_case) {
  const v1::Agreement agree = suite_case.agree();
  if (DiffersByArchitecture(suite_case.spec()))
    return TensorArchitecture(environment.architecture(), environment.settings());
  if (agree == v1::AGREEMENT_ARCHITECTURE) return environment.architecture();
  if (agree == v1::AGREEMENT_MODEL) return environment.model();
  std::string platform = Cat(environment.model(), ", ", outcome.library());
  for (const char* key : kSteeringSettings) {
    const auto setting = environment.settings().find(key);
    if (setting != environment.settings().end()) platform += Cat(", ", key, '=', setting->second);
  }
  if (outcome.threads() > 0) platform += Cat(", ", Count(outcome.threads(), "thread"));
  return platform;
}

}  // namespace

ResultsList Group::Members() const {
  ResultsList devices;
  devices.reserve(members.size());
  for (const DeviceResults& member : members) devices.push_back(&member);
  return devices;
}

std::vector<Group> FormGroups(const Evidence& evidence, const ResultsList& devices,
                              const v1::SuiteCase& suite_case) {
  const bool joins_variations = DiffersByArchitecture(suite_case.spec());
  std::map<std::pair<std::string, int>, std::vector<DeviceResults>> members_by_key;
  for (const DeviceResults* whole : devices) {
    std::map<std::pair<std::string, int>, std::vector<const Attempt*>> attempts_by_key;
    for (const Attempt& attempt : whole->work->attempts) {
      if (!HasAnswer(attempt.outcome)) continue;
      const v1::Environment& environment = evidence.environments.at(attempt.environment);
      attempts_by_key[{PlatformOf(environment, attempt.outcome, suite_case),
                       joins_variations ? 0 : attempt.variation}]
          .push_back(&attempt);
    }
    for (const auto& [key, attempts] : attempts_by_key) {
      std::ranges::move(ByEnvironment(*whole, attempts), std::back_inserter(members_by_key[key]));
    }
  }
  std::vector<Group> groups;
  groups.reserve(members_by_key.size());
  for (auto& [key, members] : members_by_key) {
    groups.push_back({.platform = key.first,
                      .variation = joins_variations
                                       ? "every variation"
                                       : VariationName(suite_case.variations(key.second)),
                      .members = std::move(members)});
  }
  return groups;
}

}  // namespace reprofarm
