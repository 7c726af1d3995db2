// What holds for a case of any kind: its id, its name, its cost, and who can compute it.
#pragma once

#include <cstdint>
#include <string>

#include "base/crypto.h"
#include "kernels/arithmetic.h"
#include "proto/cases/case_kind.h"
#include "proto/cases/support.h"
#include "proto/limits.h"

namespace reprofarm {

// The answer that is used in place of a digest when the logits hold an infinity or a NaN.
inline constexpr const char* kNonFiniteAnswer = "non-finite";

// Whether a case's results must agree only inside each group, and not all with each other.
bool IsJudgedByGroup(const v1::SuiteCase& suite_case);

// Whether the case is a screen or a sweep of memory.
inline bool TestsAUnit(const v1::Case& spec) { return spec.has_screen() || spec.has_memory(); }

inline bool IsAttention(const v1::OperationCase& operation) {
  return operation.kind() == v1::OPERATION_KIND_ATTENTION ||
         operation.kind() == v1::OPERATION_KIND_ATTENTION_STEP;
}

// A case with no workload yet, in the newest version of an arithmetic. Throws for an unknown one.
v1::Case NewCase(const std::string& arithmetic);

// Makes the model the case's workload, with the version of the generator that it needs.
void SetModel(const v1::ModelCase& model, v1::Case& spec);

// A case for a command, with no workload yet. A command has no arithmetic.
v1::Case NewCommandCase();

// A case for a screen or a sweep, with no workload yet.
v1::Case NewUnitCase();

// The seed of generated inputs. A model or a command has none, and SetSeed then throws
// ErrorKind::kBadInput.
uint64_t SeedOf(const v1::Case& spec);
void SetSeed(uint64_t seed, v1::Case& spec);

// Whether this build has the case's workload and every version that it names.
bool CanCompute(const v1::Case& spec);

// The SHA-256 of a canonical text of all that decides the case's digest.
Digest CaseId(const v1::Case& spec);

// The id under which a case is the same from run to run. It is CaseId, unless the seed is fresh.
Digest LastingId(const v1::SuiteCase& suite_case);

// The name that people see, such as "gemm 32x4096x4096 bf16 seed 7".
std::string CaseName(const v1::Case& spec);
std::string VariationName(const v1::Variation& variation);

// Roughly the multiply-adds of all repeats of one variation, or of all variations.
double Cost(const v1::Case& spec, const v1::Variation& variation, int64_t repeats);
double Cost(const v1::SuiteCase& suite_case);

// Throws ErrorKind::kBadInput unless this build can run the case.
void CheckCase(const v1::Case& spec);

}  // namespace reprofarm
