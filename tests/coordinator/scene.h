// Builds evidence by hand, for the tests of the verdict.
#pragma once

#include <algorithm>

#include "coordinator/verdict/judge.h"
#include "tests/coordinator/fixtures.h"

namespace reprofarm {

// The evidence of a run with one case.
class Scene {
 public:
  explicit Scene(int variations = 1)
      : evidence_{.suite = SuiteOf(1, variations), .known_answers = {""}} {}

  // The name's first letter is the device's architecture. Outcome i is of variation i, or the last.
  Scene& Add(const std::string& name, const std::vector<v1::Outcome>& outcomes,
             int64_t environment = 0) {
    CaseWork work{.assigned = true};
    for (const v1::Outcome& outcome : outcomes) {
      const int last = evidence_.suite.cases(0).variations_size() - 1;
      work.attempts.push_back({.variation = std::min(static_cast<int>(work.attempts.size()), last),
                               .environment = environment,
                               .outcome = outcome});
    }
    evidence_.witnesses.push_back(
        {.name = name, .architecture = name.substr(0, 1), .cases = {work}});
    return *this;
  }
  Scene& Say(const std::string& name, std::string_view letters, int64_t environment = 0) {
    return Add(name, {Answers(letters)}, environment);
  }
  Scene& Know(char letter) {
    evidence_.known_answers = {DigestOf(letter)};
    return *this;
  }

  Scene& Approve(char letter) {
    evidence_.baselines[{0, ""}] = DigestOf(letter);
    return *this;
  }
  Scene& Refute(char letter) {
    evidence_.proofs[0].refuted.insert(DigestOf(letter));
    return *this;
  }
  // The device that was added last.
  RosterDevice& Last() { return evidence_.witnesses.back(); }

  Evidence& evidence() { return evidence_; }
  v1::Report Report() const { return Judge(evidence_).report; }
  std::string Ruling() const { return RulingOf(Report()); }

 private:
  Evidence evidence_;
};

}  // namespace reprofarm
