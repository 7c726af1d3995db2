#include "coordinator/verdict/examination.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "coordinator/verdict/answers.h"
#include "coordinator/verdict/suspects.h"
#include "coordinator/verdict/vote.h"
#include "proto/case.h"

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
Testimonies AllCompared(const CaseFile& file) {
  Testimonies compared = file.compared;
  for (const Group& group : file.groups)
    std::ranges::copy(group.Members(), std::back_inserter(compared));
  return compared;
}

std::set<std::string> FindConvicted(const Evidence& evidence, const std::vector<CaseFile>& files) {
  std::set<std::string> cards;
  for (const CaseFile& file : files) {
    // A program that differs from itself proves nothing against a card.
    if (evidence.suite.cases(file.index).spec().has_command()) continue;
    const References references = ReferencesOf(evidence, file.index);
    const auto is_wrong = [&](const auto& answer) { return references.Refute(answer.first); };
    cards.merge(CardsOf(Where(file.all, [&](const Testimony& t) {
      return t.failed_self_checks > 0 || std::ranges::any_of(t.answers, is_wrong);
    })));
    cards.merge(CardsOf(Where(AllCompared(file), &Testimony::IsUnstable)));
  }
  return cards;
}

// Whether every device that ran it more than once differs from itself, and no two others agree.
bool IsUnstableEverywhere(const Testimonies& compared) {
  std::map<Answer, std::set<std::string>> steady;
  for (const Testimony* t : compared) {
    if (t->answers.empty() || t->IsUnstable()) continue;
    std::set<std::string>& cards = steady[t->answers.begin()->first];
    cards.insert(t->witness->Card());
    if (cards.size() > 1 || t->Executions() > std::ssize(t->by_variation)) return false;
  }
  return CardsOf(Where(compared, &Testimony::IsUnstable)).size() > 1;
}

// Each key with no executions.
std::map<std::string, int64_t> AsKeys(const std::set<Digest>& digests) {
  std::map<std::string, int64_t> keys;
  for (const Digest& digest : digests) keys[digest] = 0;
  return keys;
}

// Devices with the same wrong digests have one cause.
std::map<std::set<Digest>, Testimonies> SortBy(std::set<Digest> Testimony::* digests,
                                               const Testimonies& all) {
  std::map<std::set<Digest>, Testimonies> alike;
  for (const Testimony* testimony : all) {
    if (!(testimony->*digests).empty()) alike[testimony->*digests].push_back(testimony);
  }
  return alike;
}

class CaseExaminer {
 public:
  CaseExaminer(const Evidence& evidence, const Grounds& grounds, CaseFile& file)
      : evidence_(evidence),
        suite_case_(evidence.suite.cases(file.index)),
        file_(file),
        grounds_(grounds) {}

  // Inputs and crashes are compared over all devices, under any arithmetic.
  std::vector<Symptom> Examine() && {
    FindStaleCopies();
    FindErrors();
    FindFailedSelfChecks();
    CompareInputs();
    if (suite_case_.spec().has_command() && IsUnstableEverywhere(AllCompared(file_))) {
      BlameTheProgram();
    } else {
      CompareAnswers();
    }
    *hearing_ = {.heard = file_.all, .standing = file_.standing};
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
    symptom.undecided = Where(file_.all, [](const Testimony& t) { return !t.answers.empty(); });
    symptom.subjects = {"the program"};
    symptom.is_own_fault = false;
  }

  void CompareAnswers() {
    if (!IsJudgedByGroup(suite_case_)) file_.standing = ExamineGroup(file_.compared, "");
    for (Group& group : file_.groups) {
      const std::string variation = VariationName(suite_case_.variations(group.variation));
      group.standing = ExamineGroup(group.Members(), GroupName(group.platform, variation));
    }
  }

  Standing ExamineGroup(const Testimonies& members, const std::string& name) {
    const auto baseline = evidence_.baselines.find({file_.index, name});
    grounds_.references.baseline = baseline == evidence_.baselines.end() ? "" : baseline->second;
    return ExamineAnswers(members, grounds_, suite_case_, name, symptoms_);
  }

  Symptom& Report(v1::FindingKind kind, const std::string& subject, const Testimonies& blamed,
                  const std::string& before, const std::string& after) {
    return symptoms_.emplace_back(Symptom{.kind = kind,
                                          .hearing = hearing_,
                                          .blamed = blamed,
                                          .subjects = CardSubjects(subject, blamed),
                                          .before = before,
                                          .after = after,
                                          .topic = TopicOf(kind)});
  }

  void FindStaleCopies() {
    const auto content_hashes =
        [pinned = suite_case_.spec().model().content_hash()](const Testimony& t) {
          std::set<Digest> hashes = t.stale_copies;
          if (!t.answers.empty()) hashes.insert(pinned);
          return AsKeys(hashes);
        };
    for (const auto& [hashes, stale] : SortBy(&Testimony::stale_copies, file_.all)) {
      Symptom& symptom = Report(v1::FINDING_KIND_INPUT_MISMATCH, "files of", stale,
                                "The model's files on ", " are not those that the submitter has.");
      symptom.keys_of = content_hashes;
      symptom.topic = v1::TOPIC_MODEL_FILES;
    }
  }

  void FindErrors() {
    if (std::ranges::none_of(file_.all, &Testimony::finished)) return;
    for (const Testimony* t : file_.all) {
      if (!t->gave_up || t->finished) continue;
      Report(v1::FINDING_KIND_DEVICE_ERROR, "errors of", {t},
             Cat("The case failed ", kMaxFailures, " times on "),
             Cat(", and other devices finished it: ", t->problem, '.'));
    }
  }

  void FindFailedSelfChecks() {
    for (const Testimony* t : file_.all) {
      if (t->failed_self_checks == 0) continue;
      const bool all_failed = t->failed_self_checks == t->self_checks;
      Report(all_failed ? v1::FINDING_KIND_DEVICE_FAULT : v1::FINDING_KIND_UNSTABLE, "bits of", {t},
             Cat(t->failed_self_checks, " of ", t->self_checks,
                 " launches failed their own checksum on "),
             ".");
    }
  }

  // The input that gave the known answer, or else the one that the peers decide on.
  std::optional<Digest> RightInput(const Testimonies& answering) const {
    const auto input_of = [](const Testimony& t) { return *t.inputs.begin(); };
    const Testimonies steady = Where(answering, &Testimony::HasOneInput);
    std::set<Digest> inputs;
    for (const Testimony* t : steady) {
      if (t->answers.contains(grounds_.references.known_answer)) return input_of(*t);
      inputs.insert(input_of(*t));
    }
    if (inputs.size() == 1) return *inputs.begin();
    const Testimonies voters = Where(steady, [&](const Testimony& t) { return grounds_.Votes(t); });
    return CardsOf(voters).size() > 1 ? Vote(voters, input_of).winner : std::nullopt;
  }

  void CompareInputs() {
    const Testimonies answering =
        Where(file_.all, [](const Testimony& t) { return !t.answers.empty(); });
    grounds_.input = RightInput(answering);
    const Testimonies others = Where(answering, [&](const Testimony& t) {
      return !t.HasOneInput() || *t.inputs.begin() != grounds_.input;
    });
    if (others.empty()) return;
    const Digest& known = grounds_.references.known_answer;
    const Testimonies wrong = Where(others, [&](const Testimony& t) {
      return grounds_.input || !t.HasOneInput() || (!known.empty() && !t.answers.contains(known));
    });
    const std::string what =
        suite_case_.spec().has_command()
            ? "The command's argv and inputs were not the same."
            : "The inputs, as they lay in the devices' memory, were not the same.";
    const auto inputs = [](const Testimony& t) { return AsKeys(t.inputs); };
    for (const auto& [digests, alike] : SortBy(&Testimony::inputs, wrong)) {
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
  CaseFile& file_;
  Grounds grounds_;
  std::shared_ptr<Hearing> hearing_ = std::make_shared<Hearing>();
  std::vector<Symptom> symptoms_;
};

}  // namespace

void Confine(const v1::Case& spec, Symptom& symptom) {
  if (spec.has_command()) {
    symptom.scope = Cat("command ", spec.command().name(), ": ");
  } else if (!IsReproducible(spec.arithmetic()) && symptom.topic == v1::TOPIC_OUTPUTS) {
    symptom.scope = kLibraryScope;
  }
  for (const std::string& subject : std::exchange(symptom.subjects, {})) {
    symptom.subjects.insert(symptom.scope + subject);
  }
}

std::vector<Symptom> Examine(const Evidence& evidence, const std::vector<OpenFault>& open_faults,
                             std::vector<CaseFile>& files) {
  std::set<std::string> convicted = FindConvicted(evidence, files);
  std::set<std::string> known_device_faults;
  for (const OpenFault& fault : open_faults) {
    convicted.insert(fault.witness->Card());
    if (std::ranges::count(fault.finding->kinds(), v1::FINDING_KIND_DEVICE_FAULT) > 0)
      known_device_faults.insert(fault.witness->Card());
  }
  std::vector<Symptom> symptoms;
  for (CaseFile& file : files) {
    const Grounds grounds{ReferencesOf(evidence, file.index), convicted, known_device_faults};
    std::ranges::move(CaseExaminer(evidence, grounds, file).Examine(),
                      std::back_inserter(symptoms));
  }
  return symptoms;
}

}  // namespace reprofarm
