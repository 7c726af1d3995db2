#include "proto/cases/case.h"

#include <vector>

#include "base/error.h"
#include "kernels/math/sampling.h"
#include "kernels/screens/work.h"

namespace reprofarm {
namespace {

// docs/numerics.md defines the value generator and the fingerprint that have these versions.
constexpr int kGeneratorVersion = 1;
constexpr int kFingerprintVersion = 1;

// A release that lacks sampling or adapters would not see them. Such a case has a later version of
// the generator, which makes that release refuse it.
int GeneratorVersionOf(const v1::Case& spec) {
  if (spec.model().has_sampling()) return kGeneratorVersion + kSamplingVersion;
  return kGeneratorVersion + (spec.model().has_adapter() ? 1 : 0);
}

}  // namespace

bool IsJudgedByGroup(const v1::SuiteCase& suite_case) {
  if (KindOf(suite_case.spec()).IsUsersProgram())
    return suite_case.agree() > v1::AGREEMENT_EVERYWHERE;
  const v1::Case& spec = suite_case.spec();
  const bool differs_by_platform =
      UsesLibrary(spec) && spec.gemm().values() != v1::DISTRIBUTION_EXACT;
  return (differs_by_platform || DiffersByArchitecture(spec)) &&
         suite_case.agree() != v1::AGREEMENT_EVERYWHERE;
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

v1::Case NewUnitCase() {
  v1::Case spec = NewCommandCase();
  spec.set_generator_version(kScreenVersion);
  return spec;
}

uint64_t SeedOf(const v1::Case& spec) {
  return spec.gemm().seed() | spec.operation().seed() | spec.screen().seed() | spec.memory().seed();
}

void SetSeed(uint64_t seed, v1::Case& spec) {
  if (spec.has_gemm() && spec.gemm().tensors().empty()) return spec.mutable_gemm()->set_seed(seed);
  if (spec.has_operation()) return spec.mutable_operation()->set_seed(seed);
  if (spec.has_screen()) return spec.mutable_screen()->set_seed(seed);
  if (spec.has_memory()) return spec.mutable_memory()->set_seed(seed);
  throw BadInput(CaseName(spec), " has no generated inputs, so it takes no fresh seed");
}

bool CanCompute(const v1::Case& spec) {
  if (spec.workload_case() == v1::Case::WORKLOAD_NOT_SET ||
      spec.fingerprint_version() != kFingerprintVersion)
    return false;
  if (KindOf(spec).IsUsersProgram()) return spec.arithmetic().empty();
  if (TestsAUnit(spec))
    return spec.arithmetic().empty() && spec.generator_version() == kScreenVersion;
  const Arithmetic* arithmetic = FindArithmetic(spec.arithmetic());
  return arithmetic != nullptr && spec.arithmetic_version() == arithmetic->version &&
         spec.generator_version() == GeneratorVersionOf(spec);
}

Digest CaseId(const v1::Case& spec) { return Sha256::Of(KindOf(spec).Identity(spec)); }

Digest LastingId(const v1::SuiteCase& suite_case) {
  if (!suite_case.fresh_seed()) return CaseId(suite_case.spec());
  v1::Case spec = suite_case.spec();
  SetSeed(0, spec);
  return Sha256::Of(KindOf(spec).Identity(spec) + "fresh\n");
}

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
  if ((spec.model().has_sampling() || spec.model().has_adapter()) &&
      spec.generator_version() < GeneratorVersionOf(spec)) {
    throw BadInput("a case with sampling or an adapter needs generator_version ",
                   GeneratorVersionOf(spec));
  }
  if (!CanCompute(spec)) {
    throw BadInput("a case has a workload or an arithmetic that this release does not know");
  }
  KindOf(spec).Check(spec);
}

}  // namespace reprofarm
