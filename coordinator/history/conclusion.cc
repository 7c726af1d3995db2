#include "coordinator/history/conclusion.h"

#include <algorithm>

#include "base/format/printable.h"
#include "coordinator/findings/suspects.h"
#include "coordinator/history/past_timings.h"
#include "coordinator/history/reports.h"
#include "coordinator/history/retirement.h"
#include "coordinator/history/run_summaries.h"
#include "coordinator/notify/announcements.h"
#include "proto/cases/case.h"

namespace reprofarm {
namespace {

// Tells which findings of an open run are sure enough to be announced.
class ConfirmationCheck {
 public:
  ConfirmationCheck(Store& store, int64_t run) : open_(store.findings().Findings()) {
    for (const v1::Finding& it : store.findings().Announced(run)) announced_.insert(it.id());
    const v1::Suite suite = store.runs().LoadRun(run).request.suite();
    for (const int index : store.tasks().CasesBeingFollowedUp(run))
      followed_up_.insert(CaseName(suite.cases(index).spec()));
  }

  bool IsConfirmed(const v1::Finding& finding, bool is_settled) const {
    if (announced_.contains(finding.id())) return true;
    // Speed is judged over all cases.
    if (finding.topic() == v1::TOPIC_SPEED) return false;
    if (is_settled) return true;
    const bool is_followed_up = std::ranges::any_of(
        finding.cases(), [&](const std::string& it) { return followed_up_.contains(it); });
    return std::ranges::any_of(finding.suspects(), [&](const v1::Suspect& it) {
      return (it.is_proved() || (it.is_blamed() && !is_followed_up)) && !IsKnown(finding, it);
    });
  }

 private:
  // A fault that is listed already is not announced early, as more results may change its kind.
  bool IsKnown(const v1::Finding& shown, const v1::Suspect& suspect) const {
    return std::ranges::any_of(open_, [&](const v1::Finding& it) {
      const v1::Suspect* known = FindSuspect(it, suspect.device_id());
      return HaveSameTopicAndScope(it, shown) && known != nullptr && known->is_blamed() &&
             !known->has_cleared() && (known->is_proved() || !suspect.is_proved());
    });
  }

  std::vector<v1::Finding> open_;
  std::set<std::string> announced_;
  std::set<std::string> followed_up_;
};

FindingChanges EnterAll(Store& store, int64_t run, const Judgement& judgement, Time now) {
  std::vector<StoredFinding> shown;
  for (const v1::Finding& it : judgement.report.findings())
    shown.push_back(WithDiagnosis(it, judgement));
  FindingChanges changes = EnterFindings(store, run, shown, now);
  EnterRetests(store, judgement.retests, now, changes);
  ClearRetiredSuspects(store, now);
  return changes;
}

// `former` is the verdict that the run had, if it is judged again.
void Publish(Store& store, int64_t run, const v1::Report& report, const FindingChanges& changes,
             std::optional<v1::Verdict> former, Time now) {
  store.runs().SaveReport(run, report);
  v1::Totals totals = TotalsOf(report);
  for (const v1::Finding& it : report.findings()) totals.add_confirmed(it.id());
  store.runs().SetTotals(run, totals);
  const v1::Run described = store.runs().DescribeRun(run);
  AnnounceFindings(store, described, changes, now);
  if (former != report.verdict()) AnnounceRun(store, described, report, changes, former, now);
}

}  // namespace

void AnnounceSoFar(Store& store, int64_t run, const std::vector<StoredFinding>& findings,
                   bool is_settled, Time now) {
  v1::Totals totals = store.runs().DescribeRun(run).totals();
  if (findings.empty() && totals.confirmed().empty()) return;
  const ConfirmationCheck check(store, run);
  std::vector<StoredFinding> shown;
  std::vector<v1::Finding> announced;
  totals.clear_confirmed();
  for (const StoredFinding& it : findings) {
    if (!check.IsConfirmed(it.finding, is_settled)) continue;
    shown.push_back(it);
    announced.push_back(it.finding);
    totals.add_confirmed(it.finding.id());
  }
  const FindingChanges changes = EnterFindings(store, run, shown, now);
  store.findings().SaveAnnounced(run, announced);
  store.runs().SetTotals(run, totals);
  AnnounceFindings(store, store.runs().DescribeRun(run), changes, now);
}

v1::Verdict Conclude(Store& store, int64_t run, Time now) {
  const Evidence evidence = GatherEvidence(store, run, now);
  const Judgement judgement = BuildReport(store, evidence);
  Publish(store, run, judgement.report, EnterAll(store, run, judgement, now), std::nullopt, now);
  WriteHistory(store, store.runs().DescribeRun(run), evidence, judgement.report);
  RememberTimings(store, evidence);
  return judgement.report.verdict();
}

void JudgeAgain(Store& store, int64_t run, Time now) {
  store.runs().MarkLateResults(run, false);
  const v1::Run described = store.runs().DescribeRun(run);
  if (described.is_pruned()) return;
  const Evidence evidence = GatherEvidence(store, run, now);
  const Judgement judgement = BuildReport(store, evidence);
  v1::Report report = judgement.report;
  if (report.verdict() != v1::VERDICT_FAIL) {
    // It keeps its verdict and its coverage. Findings that fail nothing are still entered.
    if (described.verdict() == v1::VERDICT_FAIL || report.findings().empty()) return;
    report = store.runs().SavedReport(run).value_or(v1::Report());
    *report.mutable_findings() = judgement.report.findings();
  }
  Publish(store, run, report, EnterAll(store, run, judgement, now), described.verdict(), now);
  WriteHistory(store, described, evidence, judgement.report);
}

void GiveUp(Store& store, int64_t run, const std::string& reason, Time now) {
  constexpr size_t kMaxReasonBytes = 500;
  const v1::Run described = store.runs().DescribeRun(run);
  const bool is_open = described.state() == v1::RUN_STATE_RUNNING;
  v1::Report report = store.runs().SavedReport(run).value_or(v1::Report());
  if (is_open) {
    store.runs().EndRun(run, v1::RUN_STATE_FINISHED, now);
    for (v1::Finding& it : store.findings().Announced(run)) *report.add_findings() = std::move(it);
  }
  store.runs().MarkLateResults(run, false);
  report.mutable_coverage()->add_shortfalls(
      Cat("the coordinator could not judge the run: ", Printable(reason, kMaxReasonBytes)));
  const bool fails = std::ranges::any_of(report.findings(), &v1::Finding::fails);
  report.set_verdict(fails ? v1::VERDICT_FAIL : v1::VERDICT_INCOMPLETE);
  *report.mutable_judged() = ToTimestamp(now);
  Publish(store, run, report, {}, is_open ? std::nullopt : std::optional(described.verdict()), now);
}

}  // namespace reprofarm
