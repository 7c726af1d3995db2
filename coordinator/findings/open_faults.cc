#include "coordinator/findings/open_faults.h"

#include <algorithm>

#include "coordinator/findings/suspects.h"
#include "proto/cases/case.h"
#include "proto/environment.h"
#include "report/sentences/findings.h"

namespace reprofarm {
namespace {

// Whether the device has results in this run, and none of them in that environment.
bool HasLeft(const RosterDevice& witness, int64_t environment) {
  bool has_results = false;
  for (const CaseWork& work : witness.cases) {
    if (std::ranges::count(work.attempts, environment, &Attempt::environment) > 0) return false;
    has_results = has_results || !work.attempts.empty();
  }
  return has_results;
}

// True if clean executions alone close the finding. A card's fault may come and go, so for that the
// environment must also have changed.
bool ClosesWithoutAChange(const v1::Finding& finding, const v1::Suspect& suspect) {
  if (finding.topic() == v1::TOPIC_SPEED || finding.topic() == v1::TOPIC_MODEL_FILES) return true;
  const bool may_be_the_card =
      suspect.is_own_fault() && std::ranges::any_of(finding.kinds(), [](int kind) {
        return kind == v1::FINDING_KIND_UNSTABLE || kind == v1::FINDING_KIND_DEVICE_FAULT;
      });
  return !finding.command().empty() && !may_be_the_card;
}

// The right results of one case, by the id of their device.
class RightResults {
 public:
  RightResults(const CaseResults& case_results, const WitnessRule& rule) {
    for (const DeviceResults* results : case_results.all) {
      if (results->finished && results->work->carried_from == 0)
        by_device_[results->witness->Id()] = results;
    }
    if (case_results.groups.empty()) KeepRightOnes(case_results.all, case_results.consensus, rule);
    for (const Group& group : case_results.groups)
      KeepRightOnes(group.Members(), group.consensus, rule);
  }

  const DeviceResults* Of(const std::string& device_id) const {
    const auto found = by_device_.find(device_id);
    return found == by_device_.end() ? nullptr : found->second;
  }

 private:
  // A result is right if it stands, and a reference or another card confirms it.
  void KeepRightOnes(const ResultsList& members, const Consensus& consensus,
                     const WitnessRule& rule) {
    const ResultsList supporters = rule.Supporters(members, consensus);
    const std::set<const DeviceResults*> agreeing(supporters.begin(), supporters.end());
    const References& references = consensus.references;
    const bool has_reference = consensus.answer == references.known_answer ||
                               consensus.answer == references.baseline ||
                               consensus.answer == references.proofs.upheld;
    const int64_t witnesses = rule.CountWitnesses(supporters);
    for (const DeviceResults* results : members) {
      const bool is_confirmed = has_reference || witnesses > (rule.CanBeWitness(*results) ? 1 : 0);
      if (!agreeing.contains(results) || !is_confirmed) by_device_.erase(results->witness->Id());
    }
  }

  std::map<std::string, const DeviceResults*> by_device_;
};

class Retester {
 public:
  Retester(const Evidence& evidence, const std::vector<CaseResults>& cases,
           const std::vector<WitnessRule>& rules)
      : evidence_(evidence), cases_(cases), rules_(rules) {
    for (const CaseResults& case_results : cases)
      index_of_[LastingId(evidence.suite.cases(case_results.index))] = case_results.index;
  }

  // Only a run that was submitted after the fault last showed gives clean executions.
  void CountClean(const v1::Finding& finding, const v1::Suspect& suspect, Retest& retest) {
    const auto index = index_of_.find(suspect.case_id());
    const auto time = [](const auto& it) { return std::pair(it.seconds(), it.nanos()); };
    if (index == index_of_.end() || suspect.last_run() >= evidence_.run ||
        time(evidence_.submitted) < time(suspect.last_seen())) {
      return;
    }
    const DeviceResults* results =
        right_.try_emplace(index->second, cases_[index->second], rules_[index->second])
            .first->second.Of(suspect.device_id());
    if (results == nullptr) return;
    if (finding.topic() == v1::TOPIC_ERRORS) {
      retest.has_relapsed = results->crashed_tasks > 0;
      retest.clean_executions = retest.has_relapsed ? 0 : results->tried_tasks;
    } else {
      retest.clean_executions = std::max(results->Executions(), results->self_checks);
    }
    const int64_t clean = suspect.clean_executions() + retest.clean_executions;
    if (retest.has_relapsed || clean < suspect.clean_executions_needed()) return;
    if (ClosesWithoutAChange(finding, suspect)) {
      retest.why_cleared = sentences::ClearedByRun(evidence_.run);
    } else if (HasChanged(suspect, std::get<0>(results->environment))) {
      retest.why_cleared = sentences::ClearedByChange(evidence_.run);
    }
  }

 private:
  // A new build of reprofarm can mend a fault that many cards share, but it repairs no card.
  bool HasChanged(const v1::Suspect& suspect, int64_t environment) const {
    const auto before = evidence_.environments.find(suspect.environment());
    const auto after = evidence_.environments.find(environment);
    if (before == evidence_.environments.end() || after == evidence_.environments.end())
      return false;
    return std::ranges::any_of(ChangesBetween(before->second, after->second),
                               [&](const v1::EnvironmentChange& change) {
                                 return !suspect.is_own_fault() || !IsOfTheBuild(change.setting());
                               });
  }

  const Evidence& evidence_;
  const std::vector<CaseResults>& cases_;
  const std::vector<WitnessRule>& rules_;
  std::map<Digest, int> index_of_;
  std::map<int, RightResults> right_;
};

}  // namespace

std::vector<OpenFault> FindOpenFaults(const Evidence& evidence) {
  std::multimap<std::string_view, const RosterDevice*> by_card;
  for (const RosterDevice& witness : evidence.witnesses) by_card.emplace(witness.Card(), &witness);
  std::vector<OpenFault> faults;
  for (const v1::Finding& finding : evidence.known_findings) {
    for (const v1::Suspect& suspect : finding.suspects()) {
      const bool is_only_of_this_run =
          suspect.first_run() == evidence.run && suspect.last_run() == evidence.run;
      if (finding.has_closed() || suspect.has_cleared() || !suspect.is_proved() ||
          is_only_of_this_run) {
        continue;
      }
      for (auto [it, end] = by_card.equal_range(suspect.card()); it != end; ++it) {
        if (suspect.is_own_fault() || !HasLeft(*it->second, suspect.environment()))
          faults.push_back({it->second, &finding, &suspect});
      }
    }
  }
  return faults;
}

std::vector<Retest> FindRetests(const Evidence& evidence, const std::vector<CaseResults>& cases,
                                const std::vector<WitnessRule>& rules,
                                const std::vector<v1::Finding>& shown) {
  if (evidence.known_findings.empty() || evidence.has_report) return {};
  Retester retester(evidence, cases, rules);
  std::vector<Retest> retests;
  for (const v1::Finding& finding : evidence.known_findings) {
    for (const v1::Suspect& suspect : finding.suspects()) {
      if (finding.has_closed() || suspect.has_cleared() || suspect.last_run() == evidence.run)
        continue;
      Retest retest{.finding = finding.id(), .device_id = suspect.device_id()};
      retest.has_relapsed = std::ranges::any_of(shown, [&](const v1::Finding& it) {
        return HaveSameTopicAndScope(it, finding) &&
               FindSuspect(it, suspect.device_id()) != nullptr;
      });
      if (!retest.has_relapsed) retester.CountClean(finding, suspect, retest);
      if (retest.has_relapsed || retest.clean_executions > 0) retests.push_back(std::move(retest));
    }
  }
  return retests;
}

}  // namespace reprofarm
