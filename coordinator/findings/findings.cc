#include "coordinator/findings/findings.h"

#include <algorithm>

#include "coordinator/findings/causes.h"
#include "coordinator/findings/identity.h"
#include "coordinator/findings/settings.h"
#include "coordinator/findings/suspects.h"
#include "coordinator/verdict/hardware.h"
#include "proto/cases/case.h"
#include "proto/environment.h"
#include "report/advice.h"
#include "report/sentences/diagnosis.h"
#include "report/sentences/hardware.h"

namespace reprofarm {
namespace {

bool IsFailing(const v1::Suite& suite, v1::FindingKind kind) {
  if (suite.fail_on().empty()) return kind != v1::FINDING_KIND_SLOW_DEVICE;
  return std::ranges::count(suite.fail_on(), kind) > 0;
}

// If no answer stands, the device's own commonest answer is taken for the right one.
v1::Recurrence CountWrong(const DeviceResults& results, const Consensus& consensus) {
  v1::Recurrence recurrence;
  recurrence.set_device(results.witness->name);
  if (results.failed_self_checks > 0) {
    recurrence.set_wrong(results.failed_self_checks);
    recurrence.set_executions(results.self_checks);
    return recurrence;
  }
  int64_t right = 0;
  for (const auto& [answer, count] : results.answers) {
    recurrence.set_executions(recurrence.executions() + count);
    const bool stands =
        consensus.answer.empty() ? results.answers.size() > 1 : answer == consensus.answer;
    if (stands) right = std::max(right, count);
  }
  recurrence.set_wrong(recurrence.executions() - right);
  return recurrence;
}

// Instability proves no fault under a vendor's arithmetic, since the library may be its cause.
bool IsProved(const v1::Case& spec, const Symptom& symptom, const DeviceResults& results) {
  if (symptom.blamed.empty() || symptom.topic != v1::TOPIC_OUTPUTS || KindOf(spec).IsUsersProgram())
    return false;
  const References& references = symptom.comparison->consensus.references;
  return results.failed_self_checks > 0 || (results.IsUnstable() && !UsesLibrary(spec)) ||
         std::ranges::any_of(results.answers,
                             [&](const auto& it) { return references.ProvesFaulty(it.first); });
}

int64_t CountMisses(const Symptom& symptom, const DeviceResults& results) {
  const Digest& known = symptom.comparison->consensus.references.known_answer;
  int64_t misses = results.failed_self_checks;
  for (const auto& [answer, count] : results.answers) {
    if (!known.empty() && answer != known) misses += count;
  }
  return misses;
}

// What one symptom says of one device.
v1::Suspect DescribeSuspect(const Evidence& evidence, const Symptom& symptom,
                            const DeviceResults& results) {
  const v1::Case& spec = evidence.suite.cases(symptom.case_index).spec();
  v1::Suspect suspect;
  suspect.set_device(results.witness->name);
  suspect.set_device_id(results.witness->Id());
  suspect.set_card(results.witness->Card());
  suspect.set_is_blamed(!symptom.blamed.empty());
  suspect.set_is_proved(IsProved(spec, symptom, results));
  suspect.set_is_own_fault(symptom.is_own_fault);
  if (symptom.topic == v1::TOPIC_OUTPUTS && TestsAUnit(spec))
    *suspect.mutable_locations() = LocationsOf(results);
  suspect.set_wrong(1);
  suspect.set_executions(1);
  if (symptom.topic == v1::TOPIC_ERRORS) {
    suspect.set_wrong(results.crashed_tasks);
    suspect.set_executions(results.tried_tasks);
  } else if (symptom.topic == v1::TOPIC_OUTPUTS) {
    const v1::Recurrence recurrence = CountWrong(results, symptom.comparison->consensus);
    suspect.set_wrong(recurrence.wrong());
    suspect.set_executions(recurrence.executions());
  }
  const bool comes_and_goes =
      symptom.kind == v1::FINDING_KIND_UNSTABLE || symptom.topic == v1::TOPIC_ERRORS;
  suspect.set_clean_executions_needed(
      comes_and_goes ? CleanExecutionsNeeded(suspect.wrong(), suspect.executions()) : 1);
  suspect.set_first_run(evidence.run);
  suspect.set_last_run(evidence.run);
  *suspect.mutable_last_seen() = evidence.now;
  int64_t environment = std::get<0>(results.environment);
  for (const Attempt& attempt : results.work->attempts) {
    if (results.answers.empty()) environment = std::max(environment, attempt.environment);
  }
  suspect.set_environment(environment);
  return suspect;
}

// Each device keeps the case in which its fault takes longest to rule out.
void AddSuspects(const Evidence& evidence, const Cause& cause, v1::Finding& finding) {
  std::map<std::string, v1::Suspect> by_id;
  std::set<std::pair<const DeviceResults*, int>> counted;
  for (const Symptom* symptom : cause) {
    const v1::Case& spec = evidence.suite.cases(symptom->case_index).spec();
    const std::string name = CaseName(spec);
    const Digest id = LastingId(evidence.suite.cases(symptom->case_index));
    for (const DeviceResults* results : symptom->Involved()) {
      v1::Suspect seen = DescribeSuspect(evidence, *symptom, *results);
      seen.set_case_(name);
      seen.set_case_id(id);
      v1::Suspect& kept = by_id[seen.device_id()];
      const bool is_new = counted.emplace(results, symptom->case_index).second;
      const int64_t wrong = kept.wrong_in_run() + (is_new ? seen.wrong() : 0);
      const int64_t missed = kept.missed_in_run() + (is_new ? CountMisses(*symptom, *results) : 0);
      kept = CombineSuspects(kept, seen);
      kept.set_missed_in_run(missed);
      kept.set_wrong_in_run(wrong);
    }
  }
  for (auto& [id, suspect] : by_id) *finding.add_suspects() = std::move(suspect);
}

// Names the faulty places of the first few suspects that have any.
std::string WhereText(const Evidence& evidence, const v1::Finding& finding) {
  constexpr int kMostDevices = 2;
  std::string text;
  for (int named = 0; const v1::Suspect& suspect : finding.suspects()) {
    if (suspect.locations().ByteSizeLong() == 0 || ++named > kMostDevices) continue;
    const auto witness =
        std::ranges::find(evidence.witnesses, suspect.device(), &RosterDevice::name);
    text += sentences::WrongAt(
        suspect.device(),
        sentences::LocationTexts(suspect.locations(), IsGpu(witness->architecture)));
  }
  return text;
}

v1::Finding Describe(const Evidence& evidence, const Cause& cause) {
  std::set<std::string> blamed;
  std::set<std::string> subjects;
  std::set<int> cases;
  std::set<int> kinds;
  std::set<std::string> arithmetics;
  std::set<std::string> units;
  for (const Symptom* symptom : cause) {
    blamed.merge(NamesOf(symptom->blamed));
    subjects.insert(symptom->subjects.begin(), symptom->subjects.end());
    cases.insert(symptom->case_index);
    kinds.insert(symptom->kind);
    // A card reports its faults whatever it is computing.
    if (symptom->topic == v1::TOPIC_CARD_REPORTS) continue;
    const v1::Case& spec = evidence.suite.cases(symptom->case_index).spec();
    arithmetics.insert(spec.arithmetic());
    units.insert(KindOf(spec).UnitOf(spec));
  }
  arithmetics.erase("");
  units.erase("");

  const Symptom& first = *cause.front();
  const ComparedResults& comparison = *first.comparison;
  const v1::Case& spec = evidence.suite.cases(first.case_index).spec();
  v1::Finding finding;
  finding.set_kind(first.kind);
  finding.set_topic(first.topic);
  finding.set_case_(CaseName(spec));
  finding.set_case_id(CaseId(spec));
  if (first.topic != v1::TOPIC_CARD_REPORTS) finding.set_command(spec.command().name());
  finding.mutable_devices()->Add(blamed.begin(), blamed.end());
  finding.mutable_subjects()->Add(subjects.begin(), subjects.end());
  finding.mutable_kinds()->Add(kinds.begin(), kinds.end());
  finding.mutable_arithmetics()->Add(arithmetics.begin(), arithmetics.end());
  finding.mutable_units()->Add(units.begin(), units.end());
  for (const int index : cases) finding.add_cases(CaseName(evidence.suite.cases(index).spec()));
  AddSuspects(evidence, cause, finding);
  finding.set_summary(first.summary.Text(NamesOf(first.blamed), comparison.group) +
                      WhereText(evidence, finding));
  const std::vector<v1::Side> sides =
      first.keys_of ? FormSides(comparison.compared, first.keys_of)
                    : ReportedSides(comparison.compared, comparison.consensus.references);
  finding.mutable_sides()->Add(sides.begin(), sides.end());
  if (first.topic != v1::TOPIC_OUTPUTS) return finding;
  if (KindOf(spec).IsUsersProgram()) NameSettings(first, finding);
  for (const DeviceResults* results : first.blamed) {
    *finding.add_recurrences() = CountWrong(*results, comparison.consensus);
  }
  return finding;
}

bool Concerns(const DiagnosisOutcome& diagnosis, const Symptom& symptom) {
  if (diagnosis.case_index != symptom.case_index || symptom.topic != v1::TOPIC_OUTPUTS)
    return false;
  const v1::Explanation& explanation = diagnosis.explanation;
  const auto has = [](const ResultsList& devices, const v1::Party& party) {
    return std::ranges::any_of(devices, [&](const DeviceResults* results) {
      return results->witness->name == party.device();
    });
  };
  if (has(symptom.undecided, explanation.suspect()))
    return has(symptom.undecided, explanation.peer());
  return has(symptom.blamed, explanation.suspect()) ||
         (explanation.ruling() == v1::RULING_BOTH_ARE_WRONG &&
          has(symptom.blamed, explanation.peer()));
}

// The cause's first diagnosis that reached an operation, or else its first diagnosis.
const DiagnosisOutcome* FindDiagnosis(const Evidence& evidence, const Cause& cause) {
  const DiagnosisOutcome* found = nullptr;
  for (const DiagnosisOutcome& diagnosis : evidence.diagnoses) {
    if (std::ranges::none_of(cause, [&](const Symptom* it) { return Concerns(diagnosis, *it); }))
      continue;
    if (diagnosis.explanation.state() == v1::EXPLANATION_STATE_EXPLAINED) return &diagnosis;
    if (found == nullptr) found = &diagnosis;
  }
  return found;
}

void Attach(const Evidence& evidence, const DiagnosisOutcome& diagnosis, v1::Finding& finding) {
  v1::Explanation& explanation = *finding.mutable_explanation() = diagnosis.explanation;
  if (explanation.state() == v1::EXPLANATION_STATE_PENDING &&
      evidence.state != v1::RUN_STATE_RUNNING) {
    explanation.set_state(v1::EXPLANATION_STATE_GIVEN_UP);
    explanation.set_summary(sentences::kRerunsCutShort);
  }
}

}  // namespace

Findings MakeFindings(const Evidence& evidence, const std::vector<Symptom>& symptoms,
                      std::vector<CaseResults>& cases) {
  const std::vector<Cause> causes = GroupByCause(evidence.suite, symptoms);
  Findings made;
  for (const Cause& cause : causes) made.list.push_back(Describe(evidence, cause));
  JoinEarlierFindings(evidence, made.list);

  std::vector<FollowUp> weak_follow_ups;
  for (size_t i = 0; i < causes.size(); ++i) {
    v1::Finding& finding = made.list[i];
    for (const Symptom* symptom : causes[i]) {
      if (IsFailing(evidence.suite, symptom->kind)) {
        finding.set_fails_unless_waived(true);
        cases[symptom->case_index].fails |= !finding.has_waiver();
      }
      if (symptom->is_weak && !TestsAUnit(evidence.suite.cases(symptom->case_index).spec()) &&
          FindDiagnosis(evidence, {symptom}) == nullptr)
        weak_follow_ups.push_back(PlanFollowUp(*symptom, /*wants_diagnosis=*/true));
    }
    finding.set_fails(finding.fails_unless_waived() && !finding.has_waiver());
    const DiagnosisOutcome* diagnosis = FindDiagnosis(evidence, causes[i]);
    if (diagnosis != nullptr) {
      made.diagnosis_of[finding.id()] = diagnosis->id;
      Attach(evidence, *diagnosis, finding);
    }
    finding.set_next_step(NextStep(finding));
    // A screen or a sweep is only rerun. The first case of another kind is traced.
    const auto traced = std::ranges::find_if(causes[i], [&](const Symptom* it) {
      return !TestsAUnit(evidence.suite.cases(it->case_index).spec());
    });
    if (traced != causes[i].begin())
      made.follow_ups.push_back(PlanFollowUp(*causes[i].front(), /*wants_diagnosis=*/false));
    if (traced != causes[i].end())
      made.follow_ups.push_back(PlanFollowUp(**traced, /*wants_diagnosis=*/diagnosis == nullptr));
  }
  std::ranges::move(weak_follow_ups, std::back_inserter(made.follow_ups));
  return made;
}

}  // namespace reprofarm
