#include "coordinator/verdict/findings.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "base/format.h"
#include "base/text.h"
#include "proto/case.h"

namespace reprofarm {
namespace {

using Testimonies = std::vector<const Testimony*>;

Testimonies Where(const Testimonies& all, const std::function<bool(const Testimony&)>& keep) {
  Testimonies kept;
  std::ranges::copy_if(all, std::back_inserter(kept), [&](const Testimony* t) { return keep(*t); });
  return kept;
}

std::vector<std::string> Names(const Testimonies& testimonies) {
  std::set<std::string> names;
  for (const Testimony* testimony : testimonies) names.insert(testimony->witness->name);
  return {names.begin(), names.end()};
}

bool IsUnstable(const Testimony& testimony) {
  return std::ranges::any_of(testimony.by_variation,
                             [](const auto& entry) { return entry.second.size() > 1; });
}

// Devices with one answer: a single device, or all that an environment or an architecture agreed
// on.
struct Bloc {
  Answer answer;
  Testimonies members;
};

class CaseExaminer {
 public:
  CaseExaminer(const v1::SuiteCase& suite_case, const Digest& known_answer, const Testimonies& all)
      : suite_case_(suite_case),
        known_answer_(known_answer),
        all_(all),
        answering_(Where(all, [](const Testimony& t) { return !t.answers.empty(); })) {}

  // What must hold under any arithmetic: equal inputs, and no device that alone keeps failing.
  std::vector<v1::Finding> ExamineConditions() && {
    FindStaleCopies();
    FindErrors();
    FindFailedSelfChecks();
    if (!HaveOneInput()) ReportInputMismatch();
    return std::move(findings_);
  }

  std::vector<v1::Finding> ExamineAnswers() && {
    FindSelfDisagreements();
    // Outputs are comparable only where the inputs were the same.
    std::map<std::set<Digest>, Testimonies> by_input;
    for (const Testimony* testimony : answering_) {
      if (testimony->answers.size() == 1) by_input[testimony->inputs].push_back(testimony);
    }
    const bool have_one_input = HaveOneInput();
    for (const auto& [input, steady] : by_input) {
      const std::optional<Bloc> agreed = ComparePeers(steady);
      if (agreed && have_one_input) CompareWithKnownAnswer(*agreed);
    }
    return std::move(findings_);
  }

 private:
  bool HaveOneInput() const {
    std::set<Digest> inputs;
    for (const Testimony* testimony : answering_) {
      inputs.insert(testimony->inputs.begin(), testimony->inputs.end());
    }
    return inputs.size() <= 1;
  }

  void Report(v1::FindingKind kind, const Testimonies& blamed, const std::string& summary,
              const std::vector<v1::Side>& sides) {
    v1::Finding& finding = findings_.emplace_back();
    finding.set_kind(kind);
    finding.set_case_(CaseName(suite_case_.spec()));
    finding.set_case_id(CaseId(suite_case_.spec()));
    finding.mutable_sides()->Add(sides.begin(), sides.end());
    for (const std::string& name : Names(blamed)) finding.add_devices(name);
    finding.set_summary(summary);
  }

  void ReportOutputs(v1::FindingKind kind, const Testimonies& blamed, const std::string& summary) {
    Report(kind, blamed, summary, AnswerSides(answering_, known_answer_));
  }

  void FindStaleCopies() {
    const Testimonies stale =
        Where(all_, [](const Testimony& t) { return !t.stale_copies.empty(); });
    if (stale.empty()) return;
    const auto content_hashes = [&](const Testimony& testimony) {
      std::map<std::string, int64_t> hashes;
      for (const Digest& hash : testimony.stale_copies) hashes[hash] = 0;
      if (!testimony.answers.empty()) hashes[suite_case_.spec().model().content_hash()] = 0;
      return hashes;
    };
    Report(v1::FINDING_KIND_INPUT_MISMATCH, stale,
           Cat("The model's files on ", ListSome(Names(stale)),
               " are not those that the submitter has. Copy them again."),
           FormSides(all_, content_hashes));
  }

  void FindErrors() {
    const Testimonies failing =
        Where(all_, [](const Testimony& t) { return t.gave_up && !t.finished; });
    if (failing.empty() || std::ranges::none_of(all_, &Testimony::finished)) return;
    ReportOutputs(v1::FINDING_KIND_DEVICE_ERROR, failing,
                  Cat("The case failed ", kMaxFailures, " times on ", ListSome(Names(failing)),
                      ", and other devices finished it."));
  }

  void FindFailedSelfChecks() {
    for (const Testimony* t : all_) {
      if (t->failed_self_checks == 0) continue;
      ReportOutputs(t->failed_self_checks < t->self_checks ? v1::FINDING_KIND_UNSTABLE
                                                           : v1::FINDING_KIND_DEVICE_FAULT,
                    {t},
                    Cat(t->failed_self_checks, " of ", t->self_checks, " launches on ",
                        t->witness->name, " failed their own checksum."));
    }
  }

  void FindSelfDisagreements() {
    if (const Testimonies unstable = Where(answering_, IsUnstable); !unstable.empty()) {
      ReportOutputs(
          v1::FINDING_KIND_UNSTABLE, unstable,
          Cat("Repeats of the same work gave different bits on ", ListSome(Names(unstable)), "."));
    }
    const Testimonies varying = Where(
        answering_, [](const Testimony& t) { return t.answers.size() > 1 && !IsUnstable(t); });
    if (varying.empty()) return;
    const auto& first = std::ranges::min(varying, {}, [](const Testimony* t) {
                          return t->witness->name;
                        })->by_variation;
    const auto other = std::ranges::find_if(
        first, [&](const auto& entry) { return entry.second != first.begin()->second; });
    ReportOutputs(v1::FINDING_KIND_VARIATION_DIVERGENCE, varying,
                  Cat("The variation changed the bits on ", ListSome(Names(varying)), ": \"",
                      VariationName(suite_case_.variations(first.begin()->first)), "\" against \"",
                      VariationName(suite_case_.variations(other->first)), "\"."));
  }

  void ReportInputMismatch() {
    const auto inputs = [](const Testimony& testimony) {
      std::map<std::string, int64_t> digests;
      for (const Digest& digest : testimony.inputs) digests[digest] = 0;
      return digests;
    };
    const Testimonies wrong = Where(answering_, [&](const Testimony& t) {
      return t.inputs.size() > 1 || (!known_answer_.empty() && !t.answers.contains(known_answer_));
    });
    Report(v1::FINDING_KIND_INPUT_MISMATCH, wrong,
           "The inputs, as they lay in the devices' memory, were not the same.",
           FormSides(answering_, inputs));
  }

  // Devices vote inside their environment, environments inside their architecture, and then the
  // architectures: the number of cards of one kind never counts against another kind.
  std::optional<Bloc> ComparePeers(const Testimonies& steady) {
    std::map<std::string, std::map<EnvironmentKey, std::vector<Bloc>>> tree;
    for (const Testimony* testimony : steady) {
      tree[testimony->witness->architecture][testimony->environment].push_back(
          {.answer = testimony->answers.begin()->first, .members = {testimony}});
    }
    std::vector<Bloc> architectures;
    for (const auto& [architecture, by_environment] : tree) {
      std::vector<Bloc> environments;
      for (const auto& [environment, devices] : by_environment) {
        if (auto agreed = Settle(devices, steady, v1::FINDING_KIND_DEVICE_FAULT,
                                 Cat("Devices of one ", architecture, " environment disagree."))) {
          environments.push_back(std::move(*agreed));
        }
      }
      if (auto agreed = Settle(environments, steady, v1::FINDING_KIND_ENVIRONMENT_DIVERGENCE,
                               Cat("On ", architecture, ", the bits follow the environment."))) {
        architectures.push_back(std::move(*agreed));
      }
    }
    return Settle(architectures, steady, v1::FINDING_KIND_ARCHITECTURE_DIVERGENCE,
                  "Architectures disagree, and each agrees with itself.");
  }

  // Reports a split among `blocs`, and returns those with the answer that stands, if one does.
  std::optional<Bloc> Settle(const std::vector<Bloc>& blocs, const Testimonies& steady,
                             v1::FindingKind kind, const std::string& summary) {
    if (blocs.empty()) return std::nullopt;
    const bool is_split = std::ranges::any_of(
        blocs, [&](const Bloc& bloc) { return bloc.answer != blocs.front().answer; });
    const std::optional<Answer> truth = is_split ? Decide(blocs, steady) : blocs.front().answer;
    if (!truth) {
      ReportOutputs(kind, {}, summary + " Nothing decides who is right; add another witness.");
      return std::nullopt;
    }
    Testimonies right;
    Testimonies wrong;
    for (const Bloc& bloc : blocs) {
      std::ranges::copy(bloc.members, std::back_inserter(bloc.answer == *truth ? right : wrong));
    }
    if (is_split) {
      ReportOutputs(kind, wrong,
                    Cat(summary,
                        known_answer_.empty() ? " The other witnesses are against "
                                              : " The known answer is against ",
                        ListSome(Names(wrong)), "."));
    }
    return right.empty() ? std::nullopt : std::optional<Bloc>({.answer = *truth, .members = right});
  }

  // The known answer; else the one answer that has a majority or the support of devices outside the
  // split. Where those two point different ways, nothing decides.
  std::optional<Answer> Decide(const std::vector<Bloc>& blocs, const Testimonies& steady) const {
    if (!known_answer_.empty()) return known_answer_;
    std::map<Answer, size_t> votes;
    std::set<const Testimony*> inside;
    for (const Bloc& bloc : blocs) {
      ++votes[bloc.answer];
      inside.insert(bloc.members.begin(), bloc.members.end());
    }
    std::set<Answer> supported;
    for (const auto& [answer, count] : votes) {
      if (2 * count > blocs.size()) supported.insert(answer);
    }
    for (const Testimony* testimony : steady) {
      const Answer& answer = testimony->answers.begin()->first;
      if (!inside.contains(testimony) && votes.contains(answer)) supported.insert(answer);
    }
    if (supported.size() != 1 || supported.contains(kNonFiniteAnswer)) return std::nullopt;
    return *supported.begin();
  }

  void CompareWithKnownAnswer(const Bloc& agreed) {
    if (known_answer_.empty() || agreed.answer == known_answer_) return;
    const std::string names = ListSome(Names(agreed.members));
    if (agreed.members.size() == 1) {
      ReportOutputs(v1::FINDING_KIND_DEVICE_FAULT, agreed.members,
                    Cat("The known answer is against ", names, "."));
    } else {
      ReportOutputs(v1::FINDING_KIND_REGRESSION, agreed.members,
                    Cat(names, " agree with each other, but not with the known answer."));
    }
  }

  const v1::SuiteCase& suite_case_;
  const Digest& known_answer_;
  const Testimonies& all_;
  const Testimonies answering_;
  std::vector<v1::Finding> findings_;
};

}  // namespace

std::vector<v1::Finding> FindDisagreements(const v1::SuiteCase& suite_case,
                                           const Digest& known_answer,
                                           const Testimonies& testimonies) {
  std::vector<v1::Finding> findings =
      CaseExaminer(suite_case, known_answer, testimonies).ExamineConditions();
  std::ranges::move(CaseExaminer(suite_case, known_answer, testimonies).ExamineAnswers(),
                    std::back_inserter(findings));
  return findings;
}

std::vector<v1::Finding> FindDisagreementsInGroups(const v1::SuiteCase& suite_case,
                                                   const Testimonies& testimonies,
                                                   const std::vector<Group>& groups) {
  // A fault that shows in several variations is one finding, with the sides of the first.
  struct Cause {
    v1::Finding finding;
    std::vector<std::string> variations;
  };
  std::map<std::tuple<std::string, v1::FindingKind, std::string>, Cause> causes;
  const Digest no_known_answer;
  for (const Group& group : groups) {
    const Testimonies members = group.Testimonies();
    for (v1::Finding& found : CaseExaminer(suite_case, no_known_answer, members).ExamineAnswers()) {
      Cause& cause = causes[{group.platform, found.kind(), Join(found.devices(), "\n")}];
      if (cause.variations.empty()) cause.finding = std::move(found);
      const std::string variation =
          Cat('"', VariationName(suite_case.variations(group.variation)), '"');
      if (cause.variations.empty() || cause.variations.back() != variation) {
        cause.variations.push_back(variation);
      }
    }
  }

  std::vector<v1::Finding> findings =
      CaseExaminer(suite_case, no_known_answer, testimonies).ExamineConditions();
  for (auto& [key, cause] : causes) {
    *cause.finding.mutable_summary() += Cat(" This is inside one group (", std::get<0>(key),
                                            "), in ", ListSome(cause.variations), '.');
    findings.push_back(std::move(cause.finding));
  }
  return findings;
}

}  // namespace reprofarm
