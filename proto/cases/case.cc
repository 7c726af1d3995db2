#include "proto/cases/case.h"

#include <vector>

#include "base/error.h"
#include "kernels/math/sampling.h"
#include "proto/environment.h"

namespace reprofarm {
namespace {

// docs/numerics.md defines the value generator and the fingerprint that have these versions.
constexpr int kGeneratorVersion = 1;
constexpr int kFingerprintVersion = 1;

// Sampling generates noise as well, so a sampled case has a later version of the generator. A
// release without sampling, which would not see the settings, therefore refuses the case.
int GeneratorVersionOf(const v1::Case& spec) {
  return kGeneratorVersion + (spec.model().has_sampling() ? kSamplingVersion : 0);
}

}  // namespace

bool IsJudgedByGroup(const v1::SuiteCase& suite_case) {
  if (KindOf(suite_case.spec()).IsUsersProgram())
    return suite_case.agree() > v1::AGREEMENT_EVERYWHERE;
  return !IsReproducible(suite_case.spec().arithmetic()) &&
         suite_case.agree() != v1::AGREEMENT_EVERYWHERE;
}

bool ExistsOn(const v1::Case& spec, std::string_view architecture) {
  const Arithmetic* arithmetic = FindArithmetic(spec.arithmetic());
  return arithmetic == nullptr || !arithmetic->needs_gpu || IsGpu(architecture);
}

v1::Case NewCase(const std::string& arithmetic) {
  v1::Case spec;
  spec.set_arithmetic(arithmetic);
  spec.set_arithmetic_version(ArithmeticNamed(arithmetic).version);
  spec.set_generator_version(kGeneratorVersion);
  spec.set_fingerprint_version(kFingerprintVersion);
  return spec;
}

void SetModel(const v1::ModelCase& model, v1::Case& spec) {
  *spec.mutable_model() = model;
  spec.set_generator_version(GeneratorVersionOf(spec));
}

v1::Case NewCommandCase() {
  v1::Case spec;
  spec.set_fingerprint_version(kFingerprintVersion);
  return spec;
}

bool CanCompute(const v1::Case& spec) {
  if (spec.workload_case() == v1::Case::WORKLOAD_NOT_SET ||
      spec.fingerprint_version() != kFingerprintVersion)
    return false;
  if (KindOf(spec).IsUsersProgram()) return spec.arithmetic().empty();
  const Arithmetic* arithmetic = FindArithmetic(spec.arithmetic());
  return arithmetic != nullptr && spec.arithmetic_version() == arithmetic->version &&
         spec.generator_version() == GeneratorVersionOf(spec);
}

Digest CaseId(const v1::Case& spec) { return Sha256::Of(KindOf(spec).Identity(spec)); }

std::string CaseName(const v1::Case& spec) { return KindOf(spec).Name(spec); }

std::string VariationName(const v1::Variation& variation) {
  std::vector<std::string> parts;
  if (variation.batch() > 0) parts.push_back(Cat("batch ", variation.batch()));
  if (variation.prefill_chunk() > 0) parts.push_back(Cat("chunk ", variation.prefill_chunk()));
  if (variation.no_cache()) parts.emplace_back("no cache");
  if (variation.threads() > 0) parts.push_back(Count(variation.threads(), "thread"));
  return parts.empty() ? "default" : Join(parts, ", ");
}

double Cost(const v1::Case& spec, const v1::Variation& variation, int64_t repeats) {
  return KindOf(spec).Cost(spec, variation) * static_cast<double>(repeats);
}

double Cost(const v1::SuiteCase& suite_case) {
  double cost = 0;
  for (const v1::Variation& variation : suite_case.variations()) {
    cost += Cost(suite_case.spec(), variation, suite_case.repeats());
  }
  return cost;
}

void CheckCase(const v1::Case& spec) {
  if (spec.model().has_sampling() && spec.generator_version() < GeneratorVersionOf(spec)) {
    throw BadInput("a sampled case needs generator_version ", GeneratorVersionOf(spec));
  }
  if (!CanCompute(spec)) {
    throw BadInput("a case has a workload or an arithmetic that this release does not know");
  }
  KindOf(spec).Check(spec);
}

}  // namespace reprofarm
