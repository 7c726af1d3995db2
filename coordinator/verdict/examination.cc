#include "coordinator/verdict/examination.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "coordinator/verdict/answers.h"
#include "coordinator/verdict/suspects.h"
#include "coordinator/verdict/vote.h"
#include "proto/cases/case.h"

namespace reprofarm {
namespace {

References ReferencesOf(const Evidence& evidence, int case_index) {
  References references{.known_answer = evidence.known_answers[case_index]};
  const auto proofs = evidence.proofs.find(case_index);
  if (proofs != evidence.proofs.end()) references.proofs = proofs->second;
  if (!references.known_answer.empty()) references.proofs.upheld.clear();
  return references;
}

// Every answer of the case, in its groups if it has any.
ResultsList AllCompared(const CaseResults& file) {
  ResultsList compared = file.compared;
  for (const Group& group : file.groups)
    std::ranges::copy(group.Members(), std::back_inserter(compared));
  return compared;
}

std::set<std::string> FindProvedFaulty(const Evidence& evidence,
                                       const std::vector<CaseResults>& files) {
  std::set<std::string> cards;
  for (const CaseResults& file : files) {
    // A program that differs from itself proves nothing against a card.
    if (KindOf(evidence.suite.cases(file.index).spec()).IsUsersProgram()) continue;
    const References references = ReferencesOf(evidence, file.index);
    const auto is_wrong = [&](const auto& answer) { return references.Refute(answer.first); };
    cards.merge(CardsOf(Where(file.all, [&](const DeviceResults& t) {
      return t.failed_self_checks > 0 || std::ranges::any_of(t.answers, is_wrong);
    })));
    cards.merge(CardsOf(Where(AllCompared(file), &DeviceResults::IsUnstable)));
  }
  return cards;
}

// Whether every device that ran it more than once differs from itself, and no two others agree.
bool IsUnstableEverywhere(const ResultsList& compared) {
  std::map<Answer, std::set<std::string>> steady;
  for (const DeviceResults* t : compared) {
    if (t->answers.empty() || t->IsUnstable()) continue;
    std::set<std::string>& cards = steady[t->answers.begin()->first];
    cards.insert(t->witness->Card());
    if (cards.size() > 1 || t->Executions() > std::ssize(t->by_variation)) return false;
  }
  return CardsOf(Where(compared, &DeviceResults::IsUnstable)).size() > 1;
}

// Each key with no executions.
std::map<std::string, int64_t> AsKeys(const std::set<Digest>& digests) {
  std::map<std::string, int64_t> keys;
  for (const Digest& digest : digests) keys[digest] = 0;
  return keys;
}

// Devices with the same wrong digests have one cause.
std::map<std::set<Digest>, ResultsList> SortBy(std::set<Digest> DeviceResults::* digests,
                                               const ResultsList& all) {
  std::map<std::set<Digest>, ResultsList> alike;
  for (const DeviceResults* results : all) {
    if (!(results->*digests).empty()) alike[results->*digests].push_back(results);
  }
  return alike;
}

class CaseExaminer {
 public:
  CaseExaminer(const Evidence& evidence, const DecisionInputs& context, CaseResults& file)
      : evidence_(evidence),
        suite_case_(evidence.suite.cases(file.index)),
        file_(file),
        context_(context) {}

  // Inputs and crashes are compared over all devices, under any arithmetic.
  std::vector<Symptom> Examine() && {
    FindStaleCopies();
    FindErrors();
    FindFailedSelfChecks();
    CompareInputs();
    if (KindOf(suite_case_.spec()).IsUsersProgram() && IsUnstableEverywhere(AllCompared(file_))) {
      BlameTheProgram();
    } else {
      CompareAnswers();
    }
    *comparison_ = {.compared = file_.all, .consensus = file_.consensus};
    for (Symptom& symptom : symptoms_) {
      symptom.case_index = file_.index;
      Confine(suite_case_.spec(), symptom);
    }
    return std::move(symptoms_);
  }

 private:
  void BlameTheProgram() {
    Symptom& symptom = Report(v1::FINDING_KIND_UNSTABLE, "", {},
                              "The program differs from itself on every device that repeated it, "
                              "so no device is blamed.",
                              "");
    symptom.undecided = Where(file_.all, [](const DeviceResults& t) { return !t.answers.empty(); });
    symptom.subjects = {"the program"};
    symptom.is_own_fault = false;
  }

  void CompareAnswers() {
    if (!IsJudgedByGroup(suite_case_)) file_.consensus = ExamineGroup(file_.compared, "");
    for (Group& group : file_.groups) {
      const std::string variation = VariationName(suite_case_.variations(group.variation));
      group.consensus = ExamineGroup(group.Members(), GroupName(group.platform, variation));
    }
  }

  Consensus ExamineGroup(const ResultsList& members, const std::string& name) {
    const auto baseline = evidence_.baselines.find({file_.index, name});
    context_.references.baseline = baseline == evidence_.baselines.end() ? "" : baseline->second;
    return ExamineAnswers(members, context_, suite_case_, name, symptoms_);
  }

  Symptom& Report(v1::FindingKind kind, const std::string& subject, const ResultsList& blamed,
                  const std::string& before, const std::string& after) {
    return symptoms_.emplace_back(Symptom{.kind = kind,
                                          .comparison = comparison_,
                                          .blamed = blamed,
                                          .subjects = CardSubjects(subject, blamed),
                                          .before = before,
                                          .after = after,
                                          .topic = TopicOf(kind)});
  }

  void FindStaleCopies() {
    const auto content_hashes =
        [pinned = suite_case_.spec().model().content_hash()](const DeviceResults& t) {
          std::set<Digest> hashes = t.stale_copies;
          if (!t.answers.empty()) hashes.insert(pinned);
          return AsKeys(hashes);
        };
    for (const auto& [hashes, stale] : SortBy(&DeviceResults::stale_copies, file_.all)) {
      Symptom& symptom = Report(v1::FINDING_KIND_INPUT_MISMATCH, "files of", stale,
                                "The model's files on ", " are not those that the submitter has.");
      symptom.keys_of = content_hashes;
      symptom.topic = v1::TOPIC_MODEL_FILES;
    }
  }

  void FindErrors() {
    if (std::ranges::none_of(file_.all, &DeviceResults::finished)) return;
    for (const DeviceResults* t : file_.all) {
      if (!t->gave_up || t->finished) continue;
      Report(v1::FINDING_KIND_DEVICE_ERROR, "errors of", {t},
             Cat("The case failed ", kMaxFailures, " times on "),
             Cat(", and other devices finished it: ", t->problem, '.'));
    }
  }

  void FindFailedSelfChecks() {
    for (const DeviceResults* t : file_.all) {
      if (t->failed_self_checks == 0) continue;
      const bool all_failed = t->failed_self_checks == t->self_checks;
      Report(all_failed ? v1::FINDING_KIND_DEVICE_FAULT : v1::FINDING_KIND_UNSTABLE, "bits of", {t},
             Cat(t->failed_self_checks, " of ", t->self_checks,
                 " launches failed their own checksum on "),
             ".");
    }
  }

  // The input that gave the known answer, or else the one that the peers decide on.
  std::optional<Digest> RightInput(const ResultsList& answering) const {
    const auto input_of = [](const DeviceResults& t) { return *t.inputs.begin(); };
    const ResultsList steady = Where(answering, &DeviceResults::HasOneInput);
    std::set<Digest> inputs;
    for (const DeviceResults* t : steady) {
      if (t->answers.contains(context_.references.known_answer)) return input_of(*t);
      inputs.insert(input_of(*t));
    }
    if (inputs.size() == 1) return *inputs.begin();
    const ResultsList voters =
        Where(steady, [&](const DeviceResults& t) { return context_.Votes(t); });
    return CardsOf(voters).size() > 1 ? Vote(voters, input_of).winner : std::nullopt;
  }

  void CompareInputs() {
    const ResultsList answering =
        Where(file_.all, [](const DeviceResults& t) { return !t.answers.empty(); });
    context_.input = RightInput(answering);
    const ResultsList others = Where(answering, [&](const DeviceResults& t) {
      return !t.HasOneInput() || *t.inputs.begin() != context_.input;
    });
    if (others.empty()) return;
    const Digest& known = context_.references.known_answer;
    const ResultsList wrong = Where(others, [&](const DeviceResults& t) {
      return context_.input || !t.HasOneInput() || (!known.empty() && !t.answers.contains(known));
    });
    const std::string what =
        KindOf(suite_case_.spec()).IsUsersProgram()
            ? "The command's argv and inputs were not the same."
            : "The inputs, as they lay in the devices' memory, were not the same.";
    const auto inputs = [](const DeviceResults& t) { return AsKeys(t.inputs); };
    for (const auto& [digests, alike] : SortBy(&DeviceResults::inputs, wrong)) {
      Report(v1::FINDING_KIND_INPUT_MISMATCH, "inputs of", alike,
             what + " They were wrong, or changed, on ", ".")
          .keys_of = inputs;
    }
    if (!wrong.empty()) return;
    Symptom& symptom = Report(v1::FINDING_KIND_INPUT_MISMATCH, "", {}, what, "");
    symptom.keys_of = inputs;
    symptom.undecided = others;
    symptom.subjects = CardSubjects("doubt on inputs of", others);
  }

  const Evidence& evidence_;
  const v1::SuiteCase& suite_case_;
  CaseResults& file_;
  DecisionInputs context_;
  std::shared_ptr<Comparison> comparison_ = std::make_shared<Comparison>();
  std::vector<Symptom> symptoms_;
};

}  // namespace

void Confine(const v1::Case& spec, Symptom& symptom) {
  if (KindOf(spec).IsUsersProgram()) {
    symptom.scope = Cat("command ", spec.command().name(), ": ");
  } else if (!IsReproducible(spec.arithmetic()) && symptom.topic == v1::TOPIC_OUTPUTS) {
    symptom.scope = kLibraryScope;
  }
  for (const std::string& subject : std::exchange(symptom.subjects, {})) {
    symptom.subjects.insert(symptom.scope + subject);
  }
}

std::vector<Symptom> Examine(const Evidence& evidence, const std::vector<OpenFault>& open_faults,
                             std::vector<CaseResults>& files) {
  std::set<std::string> proved_faulty = FindProvedFaulty(evidence, files);
  std::set<std::string> known_device_faults;
  for (const OpenFault& fault : open_faults) {
    proved_faulty.insert(fault.witness->Card());
    if (std::ranges::count(fault.finding->kinds(), v1::FINDING_KIND_DEVICE_FAULT) > 0)
      known_device_faults.insert(fault.witness->Card());
  }
  std::vector<Symptom> symptoms;
  for (CaseResults& file : files) {
    const DecisionInputs context{ReferencesOf(evidence, file.index), proved_faulty,
                                 known_device_faults};
    std::ranges::move(CaseExaminer(evidence, context, file).Examine(),
                      std::back_inserter(symptoms));
  }
  return symptoms;
}

}  // namespace reprofarm
