#include "coordinator/verdict/references.h"

#include <algorithm>

#include "kernels/tensor_cores/generations.h"
#include "proto/cases/case.h"

namespace reprofarm {
namespace {

// The answers that came with the right sample, and those that came with another.
struct SampledAnswers {
  SampledAnswers(const Digest& sample, const ResultsList& devices) {
    for (const DeviceResults* results : devices) {
      for (const Attempt& attempt : results->work->attempts) {
        for (const v1::DigestCount& it : attempt.outcome.digests()) {
          if (!it.sample().empty()) (it.sample() == sample ? right : wrong).insert(it.digest());
        }
      }
    }
    std::erase_if(wrong, [&](const Answer& it) { return right.contains(it); });
  }

  std::set<Answer> right;
  std::set<Answer> wrong;
};

// An expectation from a rule that is not confirmed holds only if some device meets it, since a
// match in every bit is a confirmation.
void Expect(const v1::Expectation& expected, bool is_confirmed, const ResultsList& devices,
            References& references) {
  if (!expected.digest().empty()) {
    const auto gave_it = [&](const DeviceResults* it) {
      return it->answers.contains(expected.digest());
    };
    references.missed_a_guess = !is_confirmed && std::ranges::none_of(devices, gave_it);
    if (references.missed_a_guess) return;
    references.known_answer = expected.digest();
    // What was refuted on one architecture may be right on another.
    references.proofs.refuted.erase(expected.digest());
    return;
  }
  SampledAnswers sampled(expected.sample(), devices);
  references.missed_a_guess = !is_confirmed && sampled.right.empty();
  if (references.missed_a_guess) return;
  references.sampled = std::move(sampled.right);
  references.proofs.refuted.merge(sampled.wrong);
}

References StoredReferences(const Evidence& evidence, int case_index) {
  References references{.known_answer = evidence.known_answers[case_index],
                        .is_of_library = UsesLibrary(evidence.suite.cases(case_index).spec())};
  const auto proofs = evidence.proofs.find(case_index);
  if (proofs != evidence.proofs.end()) references.proofs = proofs->second;
  if (!references.known_answer.empty()) references.proofs.upheld.clear();
  return references;
}

}  // namespace

References ReferencesOf(const Evidence& evidence, int case_index, const ResultsList& devices) {
  References references = StoredReferences(evidence, case_index);
  const v1::Expectation* expected = FindExpectation(evidence.suite.cases(case_index), "");
  if (expected != nullptr && references.known_answer.empty())
    Expect(*expected, /*is_confirmed=*/true, devices, references);
  return references;
}

References ReferencesOf(const Evidence& evidence, int case_index, const Group& group) {
  const v1::SuiteCase& suite_case = evidence.suite.cases(case_index);
  const v1::Case& spec = suite_case.spec();
  References references = StoredReferences(evidence, case_index);
  if (!DiffersByArchitecture(spec)) return references;
  if (const v1::Expectation* expected = FindExpectation(suite_case, group.platform))
    Expect(*expected, HasConfirmedRule(spec, group.platform), group.Members(), references);
  references.multiprocessors_vote = spec.has_screen() && references.known_answer.empty();
  return references;
}

const v1::Expectation* FindExpectation(const v1::SuiteCase& suite_case,
                                       const std::string& architecture) {
  const std::optional<GpuGeneration> generation = GenerationOf(architecture);
  for (const v1::Expectation& it : suite_case.expected()) {
    if (generation ? std::ranges::count(it.architectures(), generation->architecture) > 0
                   : it.architectures().empty()) {
      return &it;
    }
  }
  return nullptr;
}

}  // namespace reprofarm
