#include "coordinator/history/recent.h"

#include <algorithm>

#include "coordinator/verdict/device_results.h"
#include "proto/cases/case.h"

namespace reprofarm {
namespace {

// A skipped or interrupted task says nothing against its device. Any other problem does.
bool IsTrouble(const Attempt& attempt) {
  const v1::ProblemKind kind = attempt.outcome.problem().kind();
  return attempt.outcome.has_problem() && kind != v1::PROBLEM_KIND_SKIPPED &&
         kind != v1::PROBLEM_KIND_INTERRUPTED;
}

class Carrier {
 public:
  Carrier(Store& store, Evidence& evidence)
      : store_(store),
        evidence_(evidence),
        submitted_(store.runs().LoadRun(evidence.run).submitted) {
    for (int index = 0; index < evidence.suite.cases_size(); ++index) {
      index_of_[LastingId(evidence.suite.cases(index))] = index;
      if (!KindOf(evidence.suite.cases(index).spec()).IsUsersProgram()) continue;
      for (const RosterDevice& witness : evidence.witnesses) {
        for (const Attempt& attempt : witness.cases[index].attempts)
          programs_.emplace(index, attempt.outcome.input_digest(), attempt.outcome.library());
      }
    }
  }

  void CarryFor(RosterDevice& witness, const v1::Environment& environment) {
    std::set<int> wanted = WantedOf(witness);
    if (wanted.empty()) return;
    const int64_t id = store_.results().FindEnvironment(environment).value_or(0);
    const Time since = submitted_ - Duration(evidence_.suite.require().within_ms());
    for (const int64_t run :
         store_.history().RecentRuns(witness.device, evidence_.run, since, submitted_)) {
      const EarlierRun& earlier = Load(run);
      if (wanted.empty() || earlier.blamed.contains(witness.name)) return;
      std::map<int, std::vector<Attempt>> by_case;
      for (auto& [index, attempt] : store_.results().AttemptsOf(run, witness.device))
        by_case[index].push_back(std::move(attempt));
      for (auto& [old_index, attempts] : by_case) {
        const int index = earlier.index_now[old_index];
        if (!wanted.contains(index)) continue;
        const bool had_trouble = std::ranges::any_of(attempts, IsTrouble);
        if (!had_trouble && !Fit(earlier, old_index, index, id, attempts)) continue;
        wanted.erase(index);
        if (had_trouble) continue;
        CaseWork& work = witness.cases[index];
        work.carried_from = run;
        work.is_carried_without_answers = evidence_.suite.cases(index).fresh_seed();
        if (!work.is_carried_without_answers)
          std::ranges::move(attempts, std::back_inserter(work.attempts));
        evidence_.environments[id] = environment;
      }
    }
  }

 private:
  struct EarlierRun {
    v1::Suite suite;
    std::vector<int> index_now;  // Each case's index in this run's suite, or -1.
    std::set<std::string> blamed;
    std::set<Digest> passed;  // The ids of the cases that passed.
  };

  std::set<int> WantedOf(const RosterDevice& witness) const {
    const auto had_trouble = [](const CaseWork& it) {
      return std::ranges::any_of(it.attempts, IsTrouble);
    };
    // A device that went away in mid-task, or never ends one, may have hung.
    if (witness.state != v1::DEVICE_STATE_IN_SERVICE ||
        (witness.has_task_in_hand && witness.paused.empty()) ||
        std::ranges::any_of(witness.cases, had_trouble)) {
      return {};
    }
    const bool is_at_work =
        evidence_.state == v1::RUN_STATE_RUNNING && witness.connected && witness.paused.empty();
    const auto has_problem = [](const Attempt& it) { return it.outcome.has_problem(); };
    std::set<int> wanted;
    for (int index = 0; index < std::ssize(witness.cases); ++index) {
      const CaseWork& work = witness.cases[index];
      if (!work.assigned || (is_at_work && work.attempts.empty()) ||
          std::ranges::any_of(work.attempts, has_problem)) {
        continue;
      }
      if (!DeviceResults(witness, evidence_.suite.cases(index), index).finished)
        wanted.insert(index);
    }
    return wanted;
  }

  const EarlierRun& Load(int64_t run) {
    const auto [entry, is_new] = earlier_.try_emplace(run);
    EarlierRun& earlier = entry->second;
    if (!is_new) return earlier;
    earlier.suite = store_.runs().LoadRun(run).request.suite();
    for (const v1::SuiteCase& suite_case : earlier.suite.cases()) {
      const auto found = index_of_.find(LastingId(suite_case));
      earlier.index_now.push_back(found == index_of_.end() ? -1 : found->second);
    }
    const v1::Report report = store_.runs().SavedReport(run).value_or(v1::Report());
    for (const v1::Finding& finding : report.findings()) {
      if (finding.kind() == v1::FINDING_KIND_SLOW_DEVICE) continue;
      earlier.blamed.insert(finding.devices().begin(), finding.devices().end());
    }
    for (const v1::CaseReport& it : report.cases()) {
      if (it.verdict() == v1::VERDICT_PASS) earlier.passed.insert(it.id());
    }
    return earlier;
  }

  // Adapts earlier attempts to this suite's case, and returns whether they cover all that it asks.
  bool Fit(const EarlierRun& earlier, int old_index, int index, int64_t environment,
           std::vector<Attempt>& attempts) const {
    const v1::SuiteCase& before = earlier.suite.cases(old_index);
    const v1::SuiteCase& now = evidence_.suite.cases(index);
    // Digests of another seed cannot be compared now, so their own run must have passed them.
    if (now.fresh_seed() && !earlier.passed.contains(CaseId(before.spec()))) return false;
    if (before.repeats() < now.repeats() || before.soak_ms() < now.soak_ms()) return false;
    std::map<std::string, int> variations;
    for (int i = 0; i < now.variations_size(); ++i)
      variations[VariationName(now.variations(i))] = i;
    std::set<int> covered;
    for (Attempt& attempt : attempts) {
      const auto found = variations.find(VariationName(before.variations(attempt.variation)));
      v1::Outcome& outcome = attempt.outcome;
      const bool is_same_program =
          !KindOf(now.spec()).IsUsersProgram() ||
          programs_.contains({index, outcome.input_digest(), outcome.library()});
      const bool fits = found != variations.end() && attempt.environment == environment &&
                        IsClean(outcome) && is_same_program &&
                        (outcome.nan_output().empty() || now.allow_nan());
      attempt.variation = fits ? found->second : -1;
      if (fits && CompletesTask(outcome) && !attempt.is_rerun) covered.insert(attempt.variation);
      outcome.clear_timing();
      outcome.clear_conditions();
      if (outcome.self_checks().failures() == 0) outcome.clear_self_checks();
    }
    std::erase_if(attempts, [](const Attempt& attempt) { return attempt.variation < 0; });
    return std::ssize(covered) == now.variations_size();
  }

  Store& store_;
  Evidence& evidence_;
  Time submitted_;
  std::map<Digest, int> index_of_;
  // The input digests and versions that each command has had in this run.
  std::set<std::tuple<int, Digest, std::string>> programs_;
  std::map<int64_t, EarlierRun> earlier_;
};

}  // namespace

void CarryRecentResults(Store& store, Evidence& evidence) {
  if (evidence.suite.require().within_ms() == 0) return;
  Carrier carrier(store, evidence);
  const std::vector<StoredDevice> roster = store.evidence().Roster(evidence.run);
  for (size_t i = 0; i < roster.size(); ++i)
    carrier.CarryFor(evidence.witnesses[i], roster[i].hello.environment());
}

}  // namespace reprofarm
