#include "coordinator/verdict/answers.h"

#include <algorithm>

#include "coordinator/verdict/vote.h"
#include "proto/cases/case.h"

namespace reprofarm {
namespace {

const Answer& AnswerOf(const DeviceResults& results) { return results.answers.begin()->first; }

std::set<Answer> AnswersOf(const ResultsList& devices) {
  std::set<Answer> answers;
  for (const DeviceResults* results : devices) answers.insert(AnswerOf(*results));
  return answers;
}

const std::string& ArchitectureOf(const ResultsList& devices) {
  return devices.front()->witness->architecture;
}

// Whether the fault may be the card's own. That is always possible if only one card shows it.
bool IsOwnFault(v1::FindingKind kind, const ResultsList& about) {
  return kind == v1::FINDING_KIND_DEVICE_FAULT || CardsOf(about).size() == 1;
}

std::set<std::string> SubjectsOf(v1::FindingKind kind, const ResultsList& about) {
  if (IsOwnFault(kind, about)) return CardSubjects(kBitsOf, about);
  std::set<std::string> subjects;
  for (const DeviceResults* results : about) subjects.insert(SharedSubject(kind, *results));
  return subjects;
}

// Who is wrong among devices that each gave one answer to the same input.
struct Decision {
  Answer answer;  // The answer that stands; empty if none does.
  std::set<const DeviceResults*> wrong;
  std::vector<Tie> ties;
  std::string_view basis;  // What shows those devices to be wrong.
  bool is_weak = false;

  void BlameAllBut(const Answer& right, const ResultsList& steady, std::string_view because) {
    answer = right;
    basis = because;
    for (const DeviceResults* results : steady) {
      if (AnswerOf(*results) != right) wrong.insert(results);
    }
  }
};

// The level (card, environment or architecture) at which these differ, for a tie without a vote.
v1::FindingKind LevelOf(const ResultsList& parties) {
  const std::vector<Tie> ties = Vote(parties, AnswerOf).ties;
  return ties.empty() ? v1::FINDING_KIND_DEVICE_FAULT : ties.front().kind;
}

void DecideByPeers(const ResultsList& left, const DecisionInputs& context, Decision& decision) {
  const ResultsList voters =
      Where(left, [&](const DeviceResults& results) { return context.Votes(results); });
  const VoteResult poll = Vote(voters, AnswerOf);
  if (!poll.ties.empty()) {
    decision.ties = poll.ties;
    decision.basis = sentences::kOtherWitnesses;
    return decision.wrong.insert(poll.outvoted.begin(), poll.outvoted.end());
  }
  // A single voting card decides only against cards that are proved faulty.
  decision.is_weak = CardsOf(voters).size() == 1;
  const auto differs_unproved = [&](const DeviceResults* results) {
    return AnswerOf(*results) != poll.winner &&
           !context.proved_faulty.contains(results->witness->Card());
  };
  // An upheld answer was checked only in part, so it wins nothing. But no vote stands against it.
  const Answer& upheld = context.references.proofs.upheld;
  const bool outvotes_upheld = AnswersOf(left).contains(upheld) && poll.winner != upheld;
  if (!poll.winner || *poll.winner == kNonFiniteAnswer || outvotes_upheld ||
      (decision.is_weak && std::ranges::any_of(left, differs_unproved))) {
    return decision.ties.push_back({LevelOf(left), left});
  }
  decision.BlameAllBut(*poll.winner, left, sentences::kOtherWitnesses);
}

// The first of these that applies decides: a known answer, a recomputation, the baseline, a vote.
Decision Decide(const ResultsList& steady, const References& references,
                const DecisionInputs& context) {
  Decision decision;
  if (!references.known_answer.empty()) {
    decision.BlameAllBut(references.known_answer, steady, sentences::kKnownAnswer);
    return decision;
  }
  ResultsList left;
  for (const DeviceResults* results : steady) {
    if (context.references.proofs.refuted.contains(AnswerOf(*results))) {
      decision.wrong.insert(results);
    } else {
      left.push_back(results);
    }
  }
  decision.basis = sentences::kRecomputation;
  const std::set<Answer> answers = AnswersOf(left);
  if (answers.size() == 1 && !answers.contains(kNonFiniteAnswer))
    decision.answer = *answers.begin();
  if (answers.size() <= 1) return decision;
  if (answers.contains(references.baseline)) {
    decision.BlameAllBut(references.baseline, left, sentences::kBaseline);
  } else {
    DecideByPeers(left, context, decision);
  }
  return decision;
}

// Tells whether a wrong answer is a card's own, or that of its environment or its architecture.
class Classifier {
 public:
  Classifier(const ResultsList& steady, const std::set<const DeviceResults*>& wrong) {
    for (const DeviceResults* results : steady) {
      Environment& environment = tree_[results->witness->architecture][results->environment];
      environment.cards.insert(results->witness->Card());
      environment.by_answer[AnswerOf(*results)].insert(results->witness->Card());
      environment.has_right = environment.has_right || !wrong.contains(results);
    }
  }

  // Returns FINDING_KIND_REGRESSION if every architecture gives this wrong answer.
  v1::FindingKind KindOf(const DeviceResults& wrong) const {
    const Answer& answer = AnswerOf(wrong);
    const Architecture& own = tree_.at(wrong.witness->architecture);
    if (!own.at(wrong.environment).Gives(answer)) return v1::FINDING_KIND_DEVICE_FAULT;
    if (!Gives(own, answer)) return v1::FINDING_KIND_ENVIRONMENT_DIVERGENCE;
    const bool all_do =
        std::ranges::all_of(tree_, [&](const auto& it) { return Gives(it.second, answer); });
    return all_do ? v1::FINDING_KIND_REGRESSION : v1::FINDING_KIND_ARCHITECTURE_DIVERGENCE;
  }

 private:
  struct Environment {
    // A majority is enough, so that a few faulty cards do not hide what the rest have in common.
    bool Gives(const Answer& answer) const {
      return !has_right && by_answer.contains(answer) &&
             2 * by_answer.at(answer).size() > cards.size();
    }

    std::set<std::string> cards;
    std::map<Answer, std::set<std::string>> by_answer;
    bool has_right = false;
  };
  using Architecture = std::map<EnvironmentKey, Environment>;

  static bool Gives(const Architecture& architecture, const Answer& answer) {
    return std::ranges::all_of(architecture,
                               [&](const auto& it) { return it.second.Gives(answer); });
  }

  std::map<std::string, Architecture> tree_;
};

class Examiner {
 public:
  Examiner(const DecisionInputs& context, const v1::SuiteCase& suite_case,
           std::vector<Symptom>& symptoms)
      : context_(context), suite_case_(suite_case), symptoms_(symptoms) {}

  Consensus Examine(const ResultsList& devices, const std::string& group) {
    *comparison_ = {
        .compared =
            Where(devices, [](const DeviceResults& results) { return !results.answers.empty(); }),
        .consensus = {.references = context_.references},
        .group = group};
    const ResultsList comparable = Where(comparison_->compared, &DeviceResults::HasOneInput);
    FindSelfDisagreements(comparable);
    std::map<Digest, ResultsList> by_input;
    for (const DeviceResults* results : comparable) {
      if (results->answers.size() == 1) by_input[*results->inputs.begin()].push_back(results);
    }
    for (const auto& [input, steady] : by_input) Compare(steady, input == context_.input);
    FindNeverRight(comparable);
    return comparison_->consensus;
  }

 private:
  Symptom& Report(v1::FindingKind kind, const ResultsList& blamed,
                  const sentences::Summary& summary) {
    return symptoms_.emplace_back(Symptom{.kind = kind,
                                          .comparison = comparison_,
                                          .blamed = blamed,
                                          .subjects = SubjectsOf(kind, blamed),
                                          .summary = summary,
                                          .is_own_fault = IsOwnFault(kind, blamed)});
  }

  void FindSelfDisagreements(const ResultsList& devices) {
    std::map<std::map<int, std::set<Answer>>, ResultsList> varying;
    for (const DeviceResults* results : devices) {
      if (results->IsUnstable()) {
        Report(v1::FINDING_KIND_UNSTABLE, {results}, sentences::RepeatsDiffer());
      } else if (results->answers.size() > 1) {
        varying[results->by_variation].push_back(results);
      }
    }
    for (const auto& entry : varying) {
      const auto& first = *entry.first.begin();
      const auto other = std::ranges::find_if(
          entry.first, [&](const auto& variation) { return variation.second != first.second; });
      Report(v1::FINDING_KIND_VARIATION_DIVERGENCE, entry.second,
             sentences::VariationsDiffer(VariationName(suite_case_.variations(first.first)),
                                         VariationName(suite_case_.variations(other->first))));
    }
  }

  // An unstable device that never gave the right answer is also reported as a device fault.
  void FindNeverRight(const ResultsList& devices) {
    const Answer& right = comparison_->consensus.answer;
    for (const DeviceResults* results : devices) {
      if (right.empty() || !results->IsUnstable() || results->answers.contains(right)) continue;
      if (*results->inputs.begin() != context_.input) continue;
      Report(v1::FINDING_KIND_DEVICE_FAULT, {results}, sentences::NeverRight());
    }
  }

  // The references apply only to answers that came from the right input.
  void Compare(const ResultsList& steady, bool has_right_input) {
    const References references = has_right_input ? context_.references : References();
    const Decision decision = Decide(steady, references, context_);
    if (has_right_input) comparison_->consensus.answer = decision.answer;
    ReportWrong(steady, decision);
    for (const Tie& tie : decision.ties) ReportTie(tie);

    const bool has_baseline = !references.baseline.empty();
    const Digest& expected = has_baseline ? references.baseline : references.proofs.upheld;
    if (expected.empty() || decision.answer.empty() || decision.answer == expected) return;
    Symptom& symptom = Report(v1::FINDING_KIND_REGRESSION, {}, sentences::Regressed(has_baseline));
    symptom.subjects = {BaselineSubject(CaseName(suite_case_.spec()))};
  }

  void ReportWrong(const ResultsList& steady, const Decision& decision) {
    if (decision.wrong.empty()) return;
    const Classifier classifier(steady, decision.wrong);
    std::map<std::pair<v1::FindingKind, Answer>, ResultsList> alike;
    for (const DeviceResults* results : steady) {
      if (decision.wrong.contains(results))
        alike[{classifier.KindOf(*results), AnswerOf(*results)}].push_back(results);
    }
    for (const auto& [key, wrong] : alike) {
      const bool is_known = std::ranges::includes(context_.known_device_faults, CardsOf(wrong));
      if (is_known && key.first != v1::FINDING_KIND_DEVICE_FAULT) {
        // These cards are known to be faulty; the peers that showed that are merely absent now.
        Report(v1::FINDING_KIND_DEVICE_FAULT, wrong, sentences::Wrong(decision.basis)).is_weak =
            decision.is_weak;
      } else if (key.first != v1::FINDING_KIND_REGRESSION) {
        Report(key.first, wrong,
               sentences::Decided(key.first, ArchitectureOf(wrong), decision.basis))
            .is_weak = decision.is_weak;
      } else if (CardsOf(wrong).size() == 1) {
        Report(v1::FINDING_KIND_DEVICE_FAULT, wrong, sentences::Wrong(decision.basis));
      } else {
        Report(key.first, wrong, sentences::WrongAlike(decision.basis));
      }
    }
  }

  // A tie is about the devices outside the largest side, or about all if no side is largest.
  void ReportTie(const Tie& tie) {
    Symptom& symptom =
        Report(tie.kind, {}, sentences::Undecided(tie.kind, ArchitectureOf(tie.parties)));
    symptom.undecided = tie.parties;
    const std::vector<v1::Side> sides = AnswerSides(tie.parties);
    const bool has_largest = sides.size() > 1 && sides[0].devices_size() > sides[1].devices_size();
    const ResultsList about = Where(tie.parties, [&](const DeviceResults& results) {
      return !has_largest || AnswerOf(results) != sides[0].digest();
    });
    symptom.is_own_fault = IsOwnFault(tie.kind, about);
    symptom.subjects = InDoubt(SubjectsOf(tie.kind, about));
  }

  const DecisionInputs& context_;
  const v1::SuiteCase& suite_case_;
  std::vector<Symptom>& symptoms_;
  std::shared_ptr<ComparedResults> comparison_ = std::make_shared<ComparedResults>();
};

}  // namespace

Consensus ExamineAnswers(const ResultsList& devices, const DecisionInputs& context,
                         const v1::SuiteCase& suite_case, const std::string& group,
                         std::vector<Symptom>& symptoms) {
  return Examiner(context, suite_case, symptoms).Examine(devices, group);
}

}  // namespace reprofarm
