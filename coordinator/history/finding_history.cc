#include "coordinator/history/finding_history.h"

#include <algorithm>
#include <map>
#include <set>

#include "coordinator/findings/suspects.h"
#include "coordinator/history/notes.h"
#include "report/advice.h"

namespace reprofarm {
namespace {

bool IsOnlyOf(int64_t run, const auto& it) { return it.first_run() == run && it.last_run() == run; }

// Appends those of `more` that `all` lacks.
void AddMissing(auto& all, const auto& more) {
  const std::set had(all.begin(), all.end());
  for (const auto& it : more) {
    if (!had.contains(it)) *all.Add() = it;
  }
}

// Whether `shown` has more evidence against the device than its run had announced.
bool IsNews(const v1::Suspect& shown, const v1::Finding& announced) {
  const v1::Suspect* before = FindSuspect(announced, shown.device_id());
  return before == nullptr || shown.wrong_in_run() > before->wrong_in_run() ||
         shown.missed_in_run() > before->missed_in_run() ||
         (shown.is_blamed() && !before->is_blamed()) || (shown.is_proved() && !before->is_proved());
}

// Records that a fault showed again. The clean executions in between count towards its rate.
v1::Suspect Relapse(const v1::Suspect& earlier, v1::Suspect shown) {
  if (shown.case_id() == earlier.case_id() && earlier.clean_executions() > 0) {
    shown.set_executions(shown.executions() + earlier.clean_executions());
    shown.set_clean_executions_needed(CleanExecutionsNeeded(shown.wrong(), shown.executions()));
  }
  shown.set_first_run(earlier.first_run());
  if (earlier.last_run() > shown.last_run()) {
    shown.set_last_run(earlier.last_run());
    shown.set_environment(earlier.environment());
  }
  return CombineSuspects(earlier, std::move(shown));
}

// A run may correct a suspect that no other run has shown, but it may not drop a proof.
v1::Suspect Merge(const v1::Suspect& earlier, v1::Suspect shown, bool is_news) {
  if (!IsOnlyOf(shown.last_run(), earlier)) return is_news ? Relapse(earlier, shown) : earlier;
  if (earlier.is_proved() && !shown.is_proved()) return earlier;
  if (is_news) return shown;
  shown.set_clean_executions(earlier.clean_executions());
  *shown.mutable_last_seen() = earlier.last_seen();
  if (earlier.has_cleared()) *shown.mutable_cleared() = earlier.cleared();
  return shown;
}

// Merges a run's finding into the stored one. It replaces the description only if it is no older
// and shows the same case, and erases no case, kind or explanation of another run.
void MergeIntoStored(const StoredFinding& latest, StoredFinding& stored) {
  const StoredFinding earlier = stored;
  const v1::Finding& before = earlier.finding;
  const v1::Finding& shown = latest.finding;
  v1::Finding& finding = stored.finding;
  const bool is_own = IsOnlyOf(shown.last_run(), before);
  if (is_own || (before.last_run() <= shown.last_run() &&
                 std::ranges::count(shown.cases(), before.case_()) > 0)) {
    stored = latest;
    *finding.mutable_suspects() = before.suspects();
    finding.clear_waiver();
    if (before.has_waiver()) *finding.mutable_waiver() = before.waiver();
    if (before.has_closed()) *finding.mutable_closed() = before.closed();
  }
  if (is_own) return;

  for (const StoredFinding* it : {&earlier, &latest}) {
    const v1::Finding& other = it->finding;
    AddMissing(*finding.mutable_cases(), other.cases());
    AddMissing(*finding.mutable_subjects(), other.subjects());
    AddMissing(*finding.mutable_kinds(), other.kinds());
    AddMissing(*finding.mutable_arithmetics(), other.arithmetics());
    AddMissing(*finding.mutable_units(), other.units());
    if (other.fails_unless_waived()) finding.set_fails_unless_waived(true);
    if (other.last_run() > finding.last_run()) {
      finding.set_last_run(other.last_run());
      *finding.mutable_last_seen() = other.last_seen();
    }
    const bool explains_more = finding.has_explanation() ? other.explanation().has_bundle() &&
                                                               !finding.explanation().has_bundle()
                                                         : other.has_explanation();
    if (!explains_more) continue;
    *finding.mutable_explanation() = other.explanation();
    stored.diagnosis = it->diagnosis;
  }
}

class FindingRecorder {
 public:
  FindingRecorder(Store& store, int64_t run, const std::vector<StoredFinding>& shown, Time now)
      : store_(store),
        run_(run),
        shown_(shown),
        withdrawal_(
            CoordinatorsNote(Cat("later results of run ", run, " explain it otherwise"), now)) {
    for (v1::Finding& it : store.findings().Announced(run)) announced_[it.id()] = std::move(it);
  }

  FindingChanges Enter() && {
    for (const StoredFinding& latest : shown_) {
      if (std::optional<StoredFinding> stored =
              store_.findings().FindFinding(latest.finding.id())) {
        Continue(latest, *stored);
      } else {
        store_.findings().SaveFinding(latest);
        changes_.opened.push_back(latest.finding);
      }
      announced_.erase(latest.finding.id());
    }
    for (const auto& [id, gone] : announced_) {
      std::optional<StoredFinding> stored = store_.findings().FindFinding(id);
      if (!stored || stored->finding.has_closed()) continue;
      MergeSuspects(v1::Finding(), gone, stored->finding);
      RefreshFinding(stored->finding, withdrawal_);
      store_.findings().SaveFinding(*stored);
      if (stored->finding.has_closed()) changes_.withdrawn.push_back(stored->finding);
    }
    return std::move(changes_);
  }

 private:
  void Continue(const StoredFinding& latest, StoredFinding& stored) {
    const v1::Finding& shown = latest.finding;
    const v1::Finding& announced = announced_[shown.id()];
    const v1::Finding before = stored.finding;
    const bool has_news = std::ranges::any_of(
        shown.suspects(), [&](const v1::Suspect& it) { return IsNews(it, announced); });
    MergeIntoStored(latest, stored);
    v1::Finding& finding = stored.finding;
    MergeSuspects(shown, announced, finding);
    if (has_news) finding.clear_closed();
    if (has_news && (before.has_closed() || !WaiverCovers(before, shown))) finding.clear_waiver();
    RefreshFinding(finding, withdrawal_);
    store_.findings().SaveFinding(stored);

    const std::set<std::string> blamed(before.devices().begin(), before.devices().end());
    if (before.has_closed() && has_news) {
      changes_.opened.push_back(finding);
    } else if (before.first_run() != run_ && has_news &&
               !std::ranges::includes(blamed, finding.devices())) {
      changes_.spread.push_back(finding);
    }
  }

  void MergeSuspects(const v1::Finding& shown, const v1::Finding& announced,
                     v1::Finding& finding) const {
    std::map<std::string, v1::Suspect> by_id;
    for (const v1::Suspect& it : finding.suspects()) {
      const bool is_undone = IsOnlyOf(run_, it) && FindSuspect(shown, it.device_id()) == nullptr &&
                             (!it.is_proved() || IsProvedElsewhere(it));
      if (!is_undone) by_id[it.device_id()] = it;
    }
    for (const v1::Suspect& it : shown.suspects()) {
      const auto [kept, is_new] = by_id.try_emplace(it.device_id(), it);
      if (!is_new) kept->second = Merge(kept->second, it, IsNews(it, announced));
    }
    finding.clear_suspects();
    for (auto& [id, suspect] : by_id) *finding.add_suspects() = std::move(suspect);
  }

  // A proof may move to another finding, but it is never dropped.
  bool IsProvedElsewhere(const v1::Suspect& suspect) const {
    return std::ranges::any_of(shown_, [&](const StoredFinding& it) {
      const v1::Suspect* found = FindSuspect(it.finding, suspect.device_id());
      return found != nullptr && found->is_proved();
    });
  }

  Store& store_;
  int64_t run_;
  const std::vector<StoredFinding>& shown_;
  v1::Note withdrawal_;
  // By id; each is removed once it is entered again.
  std::map<std::string, v1::Finding> announced_;
  FindingChanges changes_;
};

}  // namespace

StoredFinding WithDiagnosis(const v1::Finding& finding, const Judgement& judgement) {
  const auto diagnosis = judgement.diagnosis_of.find(finding.id());
  if (diagnosis == judgement.diagnosis_of.end()) return {.finding = finding};
  return {.finding = finding, .diagnosis = diagnosis->second};
}

FindingChanges EnterFindings(Store& store, int64_t run, const std::vector<StoredFinding>& shown,
                             Time now) {
  return FindingRecorder(store, run, shown, now).Enter();
}

void EnterRetests(Store& store, const std::vector<Retest>& retests, Time now,
                  FindingChanges& changes) {
  std::map<std::string, std::map<std::string, const Retest*>> by_finding;
  for (const Retest& it : retests) by_finding[it.finding][it.device_id] = &it;
  for (const auto& [id, by_device] : by_finding) {
    std::optional<StoredFinding> stored = store.findings().FindFinding(id);
    if (!stored || stored->finding.has_closed()) continue;
    v1::Note note;
    for (v1::Suspect& suspect : *stored->finding.mutable_suspects()) {
      const auto found = by_device.find(suspect.device_id());
      if (found == by_device.end()) continue;
      const Retest& retest = *found->second;
      suspect.set_clean_executions(
          retest.has_relapsed ? 0 : suspect.clean_executions() + retest.clean_executions);
      if (retest.why_cleared.empty()) continue;
      *suspect.mutable_cleared() = note = CoordinatorsNote(retest.why_cleared, now);
    }
    RefreshFinding(stored->finding, note);
    store.findings().SaveFinding(*stored);
    if (stored->finding.has_closed()) changes.closed.push_back(stored->finding);
  }
}

void RefreshFinding(v1::Finding& finding, const v1::Note& note) {
  // Once some suspects are blamed, the others do not keep the finding open.
  const bool blames = std::ranges::any_of(finding.suspects(), &v1::Suspect::is_blamed);
  const bool is_over = std::ranges::all_of(finding.suspects(), [&](const v1::Suspect& it) {
    return it.has_cleared() || it.is_blamed() != blames;
  });
  if (is_over && !finding.has_closed()) *finding.mutable_closed() = note;
  std::set<std::string> blamed;
  for (const v1::Suspect& it : finding.suspects()) {
    if (it.is_blamed() && (is_over || !it.has_cleared())) blamed.insert(it.device());
  }
  finding.mutable_devices()->Assign(blamed.begin(), blamed.end());
  finding.set_fails(finding.fails_unless_waived() && !finding.has_waiver());
  finding.set_next_step(NextStep(finding));
}

}  // namespace reprofarm
