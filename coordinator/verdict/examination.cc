#include "coordinator/verdict/examination.h"

#include <algorithm>
#include <utility>

#include "coordinator/findings/suspects.h"
#include "coordinator/verdict/answers.h"
#include "coordinator/verdict/references.h"
#include "coordinator/verdict/tolerance.h"
#include "coordinator/verdict/vote.h"
#include "proto/cases/case.h"
#include "proto/environment.h"
#include "report/sentences/hardware.h"

namespace reprofarm {
namespace {

// The results that are compared in the case, those of its groups included.
ResultsList AllCompared(const CaseResults& case_results) {
  ResultsList compared = case_results.compared;
  for (const Group& group : case_results.groups)
    std::ranges::copy(group.Members(), std::back_inserter(compared));
  return compared;
}

std::set<std::string> FindProvedFaulty(const Evidence& evidence,
                                       const std::vector<CaseResults>& cases) {
  std::set<std::string> cards;
  for (const CaseResults& case_results : cases) {
    // A user's program may be at fault itself, so it proves nothing against a card.
    if (KindOf(evidence.suite.cases(case_results.index).spec()).IsUsersProgram()) continue;
    const auto add = [&](const ResultsList& devices, const References& references) {
      const auto is_wrong = [&](const auto& it) { return references.ProvesFaulty(it.first); };
      cards.merge(CardsOf(Where(devices, [&](const DeviceResults& results) {
        return results.failed_self_checks > 0 || std::ranges::any_of(results.answers, is_wrong);
      })));
    };
    const auto index = case_results.index;
    // A group has its own references, so those of the case apply to no answer in it.
    add(case_results.all, case_results.groups.empty()
                              ? ReferencesOf(evidence, index, case_results.all)
                              : References());
    for (const Group& group : case_results.groups)
      add(group.Members(), ReferencesOf(evidence, index, group));
    cards.merge(CardsOf(Where(AllCompared(case_results), &DeviceResults::IsUnstable)));
  }
  return cards;
}

// Whether several cards differ from themselves, and no other one repeated or shared an answer.
bool IsUnstableEverywhere(const ResultsList& compared) {
  std::map<Answer, std::set<std::string>> steady;
  for (const DeviceResults* results : compared) {
    if (results->answers.empty() || results->IsUnstable()) continue;
    std::set<std::string>& cards = steady[results->answers.begin()->first];
    cards.insert(results->witness->Card());
    if (cards.size() > 1 || results->Executions() > std::ssize(results->by_variation)) return false;
  }
  return CardsOf(Where(compared, &DeviceResults::IsUnstable)).size() > 1;
}

// Turns digests into keys for FormSides, each with zero executions.
std::map<std::string, int64_t> AsKeys(const std::set<Digest>& digests) {
  std::map<std::string, int64_t> keys;
  for (const Digest& digest : digests) keys[digest] = 0;
  return keys;
}

// Groups the devices by one set of digests, since those with the same wrong digests have one cause.
std::map<std::set<Digest>, ResultsList> GroupByDigests(std::set<Digest> DeviceResults::* digests,
                                                       const ResultsList& all) {
  std::map<std::set<Digest>, ResultsList> alike;
  for (const DeviceResults* results : all) {
    if (!(results->*digests).empty()) alike[results->*digests].push_back(results);
  }
  return alike;
}

class CaseExaminer {
 public:
  CaseExaminer(const Evidence& evidence, const DecisionInputs& context, CaseResults& case_results)
      : evidence_(evidence),
        suite_case_(evidence.suite.cases(case_results.index)),
        case_results_(case_results),
        context_(context) {}

  // Inputs and crashes are compared over all devices, under any arithmetic.
  std::vector<Symptom> Examine() && {
    FindStaleCopies();
    FindErrors();
    FindFailedSelfChecks();
    CompareInputs();
    if (KindOf(suite_case_.spec()).IsUsersProgram() &&
        IsUnstableEverywhere(AllCompared(case_results_))) {
      BlameTheProgram();
    } else {
      CompareAnswers();
    }
    *comparison_ = {.compared = case_results_.all, .consensus = case_results_.consensus};
    for (Symptom& symptom : symptoms_) {
      symptom.case_index = case_results_.index;
      SetScope(suite_case_.spec(), symptom);
    }
    return std::move(symptoms_);
  }

 private:
  void BlameTheProgram() {
    Symptom& symptom = Report(v1::FINDING_KIND_UNSTABLE, "", {}, sentences::UnstableProgram());
    symptom.undecided = Where(
        case_results_.all, [](const DeviceResults& results) { return !results.answers.empty(); });
    symptom.subjects = {kProgramSubject};
    symptom.is_own_fault = false;
  }

  void CompareAnswers() {
    if (!IsJudgedByGroup(suite_case_))
      case_results_.consensus = ExamineGroup(case_results_.compared, "");
    for (Group& group : case_results_.groups) {
      context_.references = ReferencesOf(evidence_, case_results_.index, group);
      group.consensus = ExamineGroup(group.Members(), GroupName(group.platform, group.variation));
    }
    if (suite_case_.has_tolerance()) CompareByTolerance(evidence_, case_results_, symptoms_);
  }

  Consensus ExamineGroup(const ResultsList& members, const std::string& name) {
    const auto baseline = evidence_.baselines.find({case_results_.index, name});
    context_.references.baseline = baseline == evidence_.baselines.end() ? "" : baseline->second;
    return ExamineAnswers(members, context_, suite_case_, name, symptoms_);
  }

  Symptom& Report(v1::FindingKind kind, std::string_view prefix, const ResultsList& blamed,
                  const sentences::Summary& summary) {
    return symptoms_.emplace_back(Symptom{.kind = kind,
                                          .comparison = comparison_,
                                          .blamed = blamed,
                                          .subjects = CardSubjects(prefix, blamed),
                                          .summary = summary,
                                          .topic = TopicOf(kind)});
  }

  void FindStaleCopies() {
    const auto content_hashes =
        [pinned = suite_case_.spec().model().content_hash()](const DeviceResults& results) {
          std::set<Digest> hashes = results.stale_copies;
          if (!results.answers.empty()) hashes.insert(pinned);
          return AsKeys(hashes);
        };
    for (const auto& [hashes, stale] :
         GroupByDigests(&DeviceResults::stale_copies, case_results_.all)) {
      Symptom& symptom =
          Report(v1::FINDING_KIND_INPUT_MISMATCH, kFilesOf, stale, sentences::StaleFiles());
      symptom.keys_of = content_hashes;
      symptom.topic = v1::TOPIC_MODEL_FILES;
    }
  }

  void FindErrors() {
    if (std::ranges::none_of(case_results_.all, &DeviceResults::finished)) return;
    for (const DeviceResults* results : case_results_.all) {
      if (!results->gave_up || results->finished) continue;
      Report(v1::FINDING_KIND_DEVICE_ERROR, kErrorsOf, {results},
             sentences::KeptFailing(kMaxFailures, results->problem));
    }
  }

  sentences::Summary SummarizeFailedSelfChecks(const DeviceResults& results) const {
    const int64_t failed = results.failed_self_checks;
    if (suite_case_.spec().has_screen())
      return sentences::FailedScreens(failed, results.self_checks,
                                      IsGpu(results.witness->architecture));
    return suite_case_.spec().has_memory()
               ? sentences::FailedSweeps(failed, results.self_checks)
               : sentences::FailedSelfChecks(failed, results.self_checks);
  }

  void FindFailedSelfChecks() {
    for (const DeviceResults* results : case_results_.all) {
      if (results->failed_self_checks == 0) continue;
      const bool all_failed = results->failed_self_checks == results->self_checks;
      Report(all_failed ? v1::FINDING_KIND_DEVICE_FAULT : v1::FINDING_KIND_UNSTABLE, kBitsOf,
             {results}, SummarizeFailedSelfChecks(*results));
    }
  }

  // Returns the input that gave the known answer, or else the one that the peers vote for.
  std::optional<Digest> RightInput(const ResultsList& answering) const {
    const auto input_of = [](const DeviceResults& results) { return *results.inputs.begin(); };
    const ResultsList steady = Where(answering, &DeviceResults::HasOneInput);
    std::set<Digest> inputs;
    for (const DeviceResults* results : steady) {
      if (results->answers.contains(context_.references.known_answer)) return input_of(*results);
      inputs.insert(input_of(*results));
    }
    if (inputs.size() == 1) return *inputs.begin();
    const ResultsList voters =
        Where(steady, [&](const DeviceResults& results) { return context_.Votes(results); });
    return CardsOf(voters).size() > 1 ? Vote(voters, input_of).winner : std::nullopt;
  }

  void CompareInputs() {
    const ResultsList answering = Where(
        case_results_.all, [](const DeviceResults& results) { return !results.answers.empty(); });
    context_.input = RightInput(answering);
    const ResultsList others = Where(answering, [&](const DeviceResults& results) {
      return !results.HasOneInput() || *results.inputs.begin() != context_.input;
    });
    if (others.empty()) return;
    const Digest& known = context_.references.known_answer;
    const ResultsList wrong = Where(others, [&](const DeviceResults& results) {
      return context_.input || !results.HasOneInput() ||
             (!known.empty() && !results.answers.contains(known));
    });
    const bool is_command = KindOf(suite_case_.spec()).IsUsersProgram();
    const auto inputs = [](const DeviceResults& results) { return AsKeys(results.inputs); };
    for (const auto& [digests, alike] : GroupByDigests(&DeviceResults::inputs, wrong)) {
      Report(v1::FINDING_KIND_INPUT_MISMATCH, kInputsOf, alike, sentences::WrongInputs(is_command))
          .keys_of = inputs;
    }
    if (!wrong.empty()) return;
    Symptom& symptom =
        Report(v1::FINDING_KIND_INPUT_MISMATCH, "", {}, sentences::InputsDiffer(is_command));
    symptom.keys_of = inputs;
    symptom.undecided = others;
    symptom.subjects = InDoubt(CardSubjects(kInputsOf, others));
  }

  const Evidence& evidence_;
  const v1::SuiteCase& suite_case_;
  CaseResults& case_results_;
  DecisionInputs context_;
  std::shared_ptr<ComparedResults> comparison_ = std::make_shared<ComparedResults>();
  std::vector<Symptom> symptoms_;
};

}  // namespace

void SetScope(const v1::Case& spec, Symptom& symptom) {
  if (KindOf(spec).IsUsersProgram()) {
    symptom.scope = CommandScope(spec.command().name());
  } else if (UsesLibrary(spec) && symptom.topic == v1::TOPIC_OUTPUTS) {
    symptom.scope = kLibraryScope;
  }
  for (const std::string& subject : std::exchange(symptom.subjects, {})) {
    symptom.subjects.insert(symptom.scope + subject);
  }
}

std::vector<Symptom> Examine(const Evidence& evidence, const std::vector<OpenFault>& open_faults,
                             std::vector<CaseResults>& cases) {
  std::set<std::string> proved_faulty = FindProvedFaulty(evidence, cases);
  std::set<std::string> known_device_faults;
  for (const OpenFault& fault : open_faults) {
    proved_faulty.insert(fault.witness->Card());
    if (std::ranges::count(fault.finding->kinds(), v1::FINDING_KIND_DEVICE_FAULT) > 0)
      known_device_faults.insert(fault.witness->Card());
  }
  std::vector<Symptom> symptoms;
  for (CaseResults& case_results : cases) {
    const DecisionInputs context{ReferencesOf(evidence, case_results.index, case_results.all),
                                 proved_faulty, known_device_faults};
    std::ranges::move(CaseExaminer(evidence, context, case_results).Examine(),
                      std::back_inserter(symptoms));
  }
  return symptoms;
}

}  // namespace reprofarm
