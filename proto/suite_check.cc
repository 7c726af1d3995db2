#include "proto/suite_check.h"

#include <cmath>
#include <set>

#include "base/error.h"
#include "proto/cases/case.h"
#include "proto/enum_words.h"

namespace reprofarm {
namespace {

void CheckAgreement(const v1::SuiteCase& suite_case) {
  if (!v1::Agreement_IsValid(suite_case.agree())) {
    throw BadInput("a case has a value of \"agree\" that this release does not know");
  }
  if (suite_case.agree() > v1::AGREEMENT_EVERYWHERE &&
      !KindOf(suite_case.spec()).IsUsersProgram()) {
    throw BadInput("only a command can agree by ", Word(suite_case.agree()));
  }
  if (!suite_case.has_tolerance()) return;
  if (suite_case.agree() <= v1::AGREEMENT_EVERYWHERE)
    throw BadInput("a tolerance needs a command that agrees by model or by architecture");
  for (const double it : {suite_case.tolerance().absolute(), suite_case.tolerance().relative()}) {
    if (!std::isfinite(it) || it < 0) throw BadInput("a tolerance must be finite, and 0 or more");
  }
}

}  // namespace

void CheckFreshSeed(const v1::SuiteCase& suite_case) {
  v1::Case spec = suite_case.spec();
  SetSeed(0, spec);
  if (UsesLibrary(spec) && spec.gemm().values() != v1::DISTRIBUTION_EXACT) {
    throw BadInput("the coordinator cannot recompute ", spec.arithmetic(),
                   R"(, so a fresh seed needs values = "exact")");
  }
  if (DiffersByArchitecture(spec) && suite_case.agree() == v1::AGREEMENT_EVERYWHERE) {
    throw BadInput("each architecture has its own answer to ", CaseName(spec),
                   R"(, so with a fresh seed leave "agree" out)");
  }
}

void CheckSuite(const v1::Suite& suite) {
  constexpr int64_t kTenYearsInMilliseconds = int64_t{3650} * 86'400'000;
  CheckName("the suite's name", suite.name());
  CheckRange("open_for, in milliseconds,", suite.open_for_ms(), 0, kTenYearsInMilliseconds);
  CheckRange("every, in milliseconds,", suite.every_ms(), 0, kTenYearsInMilliseconds);
  CheckRange("within, in milliseconds,", suite.require().within_ms(), 0, kTenYearsInMilliseconds);
  CheckRange("require.devices", suite.require().devices(), 0, kMaxDimension);
  for (const std::string& name : suite.require().architectures())
    CheckName("an architecture", name);
  const double share = suite.require().allow_missing();
  if (!(share >= 0) || share > 1) throw BadInput("allow_missing must be from 0% to 100%");
  if (suite.cases().empty())
    throw BadInput(
        "the suite has no cases; add a [[gemm]], an [[operation]], a [[model]], a [[command]], a "
        "[[screen]] or a [[memory]]");
  for (const int kind : suite.fail_on())
    CheckRange("a kind in fail_on", kind, 1, v1::FindingKind_MAX);

  std::set<Digest> ids;
  int64_t variations = 0;
  int64_t tokens = 0;
  for (const v1::SuiteCase& suite_case : suite.cases()) {
    CheckCase(suite_case.spec());
    if (suite_case.fresh_seed()) CheckFreshSeed(suite_case);
    if (!ids.insert(LastingId(suite_case)).second) {
      throw BadInput(CaseName(suite_case.spec()), " is in the suite twice");
    }
    CheckAgreement(suite_case);
    CheckRange("repeats", suite_case.repeats(), 1, kMaxRepeats);
    CheckRange("soak, in milliseconds,", suite_case.soak_ms(), 0, kMaxSoakMilliseconds);
    CheckRange("pulse, in milliseconds,", suite_case.pulse_ms(), 0, kMaxPulseMilliseconds);
    CheckRange("a case's number of variations", suite_case.variations_size(), 1,
               kMaxSuiteVariations);
    for (const v1::Variation& variation : suite_case.variations()) {
      CheckRange("batch", variation.batch(), 0, kMaxDimension);
      CheckRange("prefill_chunk", variation.prefill_chunk(), 0, kMaxDimension);
      CheckRange("threads", variation.threads(), 0, kMaxThreads);
    }
    variations += suite_case.variations_size();
    for (const v1::Prompt& prompt : suite_case.spec().model().prompts())
      tokens += prompt.tokens_size();
  }
  CheckRange("the number of cases and variations", variations, 1, kMaxSuiteVariations);
  CheckRange("the number of prompt tokens", tokens, 0, kMaxSuiteTokens);
}

}  // namespace reprofarm
