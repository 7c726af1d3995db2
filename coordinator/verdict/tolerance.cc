#include "coordinator/verdict/tolerance.h"

#include <algorithm>

#include "coordinator/diagnosis/magnitudes.h"

namespace reprofarm {
namespace {

// The members that gave the answer that stands in their group.
ResultsList Agreeing(const Group& group) {
  return Where(group.Members(),
               [&](const DeviceResults& it) { return it.GaveOnly(group.consensus.answer); });
}

Symptom TooFarApart(const Group& first, const Group& second, const std::string& excess) {
  ResultsList both = Agreeing(first);
  std::ranges::copy(Agreeing(second), std::back_inserter(both));
  return {.kind = v1::FINDING_KIND_ARCHITECTURE_DIVERGENCE,
          .comparison = std::make_shared<ComparedResults>(ComparedResults{.compared = both}),
          .undecided = both,
          .subjects = {kToleranceSubject},
          .summary = sentences::OutsideTolerance(first.platform, second.platform, excess),
          .is_own_fault = false};
}

// Compares two answers once, however many groups gave them.
class AnswerComparer {
 public:
  AnswerComparer(const Evidence& evidence, const v1::Tolerance& tolerance)
      : evidence_(evidence), tolerance_(tolerance) {}

  bool HasValues(const Answer& answer) {
    const auto [entry, is_new] = transcripts_.try_emplace(answer);
    if (is_new && evidence_.find_transcript) entry->second = evidence_.find_transcript(answer);
    return entry->second && HasAllValues(*entry->second);
  }

  // Both answers have their values.
  const std::optional<std::string>& Excess(const Answer& first, const Answer& second) {
    const auto [entry, is_new] = excesses_.try_emplace({first, second});
    const std::optional<v1::Transcript>& ours = transcripts_[first];
    const std::optional<v1::Transcript>& theirs = transcripts_[second];
    if (is_new && ours && theirs) entry->second = FindExcess(*ours, *theirs, tolerance_);
    return entry->second;
  }

 private:
  const Evidence& evidence_;
  const v1::Tolerance& tolerance_;
  std::map<Answer, std::optional<v1::Transcript>> transcripts_;
  std::map<std::pair<Answer, Answer>, std::optional<std::string>> excesses_;
};

}  // namespace

void CompareByTolerance(const Evidence& evidence, CaseResults& case_results,
                        std::vector<Symptom>& symptoms) {
  AnswerComparer comparer(evidence, evidence.suite.cases(case_results.index).tolerance());
  std::vector<Group>& groups = case_results.groups;
  for (auto first = groups.begin(); first != groups.end(); ++first) {
    for (auto second = first + 1; second != groups.end(); ++second) {
      const Answer& ours = first->consensus.answer;
      const Answer& theirs = second->consensus.answer;
      if (ours.empty() || theirs.empty()) continue;
      if (ours != theirs && (!comparer.HasValues(ours) || !comparer.HasValues(theirs))) {
        case_results.lacks_values = true;
      } else if (const auto& excess = comparer.Excess(ours, theirs)) {
        symptoms.push_back(TooFarApart(*first, *second, *excess));
      } else {
        std::ranges::copy(Agreeing(*second), std::back_inserter(first->within_tolerance));
        std::ranges::copy(Agreeing(*first), std::back_inserter(second->within_tolerance));
      }
    }
  }
}

}  // namespace reprofarm
