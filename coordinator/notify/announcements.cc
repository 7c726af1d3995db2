#include "coordinator/notify/announcements.h"

#include <algorithm>

#include "base/format/quantities.h"
#include "base/text.h"
#include "proto/enum_words.h"
#include "report/finding_text.h"
#include "report/json.h"

namespace reprofarm {
namespace {

constexpr int64_t kShownRuns = 14;
constexpr std::chrono::days kDormancy(7);

// A cancelled run of a scheduled suite counts, since a CI server's time limit may have ended it.
bool StandsForSuite(const v1::Run& run) {
  return !run.is_partial() && (run.state() == v1::RUN_STATE_FINISHED || run.every_ms() > 0 ||
                               run.verdict() == v1::VERDICT_FAIL);
}

std::set<std::string> SuitesInProgress(Store& store) {
  std::set<std::string> names;
  for (const int64_t id : store.runs().OpenRunIds()) {
    if (const v1::Run run = store.runs().DescribeRun(id); !run.is_partial())
      names.insert(run.suite());
  }
  return names;
}

// A timer may be late by a tenth of its period.
int64_t MissedRuns(const v1::Run& latest, Time now) {
  const Duration every(latest.every_ms());
  if (every == Duration(0)) return 0;
  return std::max<int64_t>((now - ToTime(latest.submitted()) - every / 10) / every, 0);
}

void Announce(Store& store, v1::EventKind kind, const v1::Run& run,
              const std::vector<v1::Finding>& findings, const std::string& text, Time now) {
  v1::Event event;
  event.set_id(RandomHex(8));
  event.set_kind(kind);
  *event.mutable_at() = ToTimestamp(now);
  event.set_text(text);
  *event.mutable_run() = run;
  for (const v1::Finding& finding : findings) {
    v1::Finding& brief = *event.add_findings() = finding;
    brief.clear_sides();
    brief.clear_explanation();
  }
  store.events().AddEvent(event, now);
}

std::string TitleOf(const v1::Run& run) {
  return Cat("Run ", run.id(), " of \"", run.suite(), '"');
}

std::string NamesOf(const std::vector<v1::Finding>& findings) {
  std::vector<std::string> names;
  names.reserve(findings.size());
  for (const v1::Finding& it : findings) names.push_back(Cat(it.id(), " (", Word(it.kind()), ')'));
  return ListSome(names);
}

}  // namespace

std::vector<v1::SuiteStatus> SuiteStatuses(Store& store, Time now) {
  const std::set<std::string> in_progress = SuitesInProgress(store);
  std::vector<v1::SuiteStatus> statuses;
  for (const StoredSuite& suite : store.runs().Suites()) {
    v1::SuiteStatus& status = statuses.emplace_back();
    status.set_name(suite.name);
    for (v1::Run& run : store.runs().Runs(suite.name, {.limit = kShownRuns}))
      *status.add_runs() = std::move(run);
    if (const auto id = suite.latest_run) *status.mutable_latest() = store.runs().DescribeRun(*id);
    const v1::Run& latest = status.latest();
    if (latest.every_ms() > 0) {
      *status.mutable_due() = ToTimestamp(ToTime(latest.submitted()) + Duration(latest.every_ms()));
      status.set_is_overdue(MissedRuns(latest, now) > 0 && !in_progress.contains(suite.name));
    } else if (status.runs(0).has_finished()) {
      status.set_is_dormant(now - ToTime(status.runs(0).finished()) > kDormancy);
    }
  }
  return statuses;
}

void AnnounceFindings(Store& store, const v1::Run& run, const FindingChanges& changes, Time now) {
  const auto tell = [&](const v1::Finding& it, const std::string& what) {
    Announce(store, v1::EVENT_KIND_FINDING, run, {it},
             Cat(TitleOf(run), what, ", ", it.id(), ": ", Word(it.kind()), " in ", CasesText(it),
                 ". ", it.summary()),
             now);
  };
  for (const v1::Finding& it : changes.opened)
    tell(it, Cat(" has a new ", it.fails() ? "finding" : "warning"));
  for (const v1::Finding& it : changes.spread) tell(it, " shows a finding on another device");
  if (changes.withdrawn.empty()) return;
  Announce(store, v1::EVENT_KIND_RECOVERY, run, changes.withdrawn,
           Cat(TitleOf(run), " withdrew ", NamesOf(changes.withdrawn),
               ", which its later results explain otherwise."),
           now);
}

void AnnounceRun(Store& store, const v1::Run& run, const v1::Report& report,
                 const FindingChanges& changes, std::optional<v1::Verdict> former, Time now) {
  const std::string title = TitleOf(run);
  const StoredSuite suite = store.runs().LoadSuite(run.suite());
  const bool stands = StandsForSuite(run) && run.id() >= suite.latest_run.value_or(0);
  v1::Verdict before = v1::VERDICT_UNSPECIFIED;
  if (suite.latest_run) before = store.runs().DescribeRun(*suite.latest_run).verdict();
  if (suite.latest_run == run.id()) before = former.value_or(before);
  if (stands && suite.latest_run != run.id()) store.runs().SaveSuite({suite.name, run.id()});

  const bool recovers = stands && run.verdict() == v1::VERDICT_PASS && suite.latest_run &&
                        (before != v1::VERDICT_PASS || suite.missed_runs > 0);
  if (recovers || !changes.closed.empty()) {
    Announce(store, v1::EVENT_KIND_RECOVERY, run, changes.closed,
             Cat(title, recovers ? " passed, and the suite has recovered." : " shows a recovery.",
                 changes.closed.empty() ? "" : Cat(" It closed ", NamesOf(changes.closed), '.')),
             now);
  }
  if (stands && run.verdict() == v1::VERDICT_INCOMPLETE) {
    Announce(store, v1::EVENT_KIND_INCOMPLETE, run, {},
             Cat(title, " is incomplete: ", ListSome(report.coverage().shortfalls(), 2), '.'), now);
  }
  const auto is_new = [&](const v1::Finding& it) {
    return it.fails() && it.first_run() == run.id();
  };
  if (stands && run.verdict() == v1::VERDICT_FAIL && before != v1::VERDICT_FAIL &&
      std::ranges::none_of(report.findings(), is_new)) {
    std::vector<v1::Finding> failing;
    std::ranges::copy_if(report.findings(), std::back_inserter(failing), &v1::Finding::fails);
    Announce(store, v1::EVENT_KIND_FAILURE, run, failing,
             Cat(title, " failed on what was found before: ", NamesOf(failing), '.'), now);
  }
}

void AnnounceOverdue(Store& store, Time now) {
  for (StoredSuite& suite : store.runs().Suites()) {
    if (!suite.latest_run) continue;
    const v1::Run latest = store.runs().DescribeRun(*suite.latest_run);
    const int64_t missed = MissedRuns(latest, now);
    if (missed <= suite.missed_runs || SuitesInProgress(store).contains(suite.name)) continue;
    suite.missed_runs = missed;
    store.runs().SaveSuite(suite);
    Announce(store, v1::EVENT_KIND_OVERDUE, latest, {},
             Cat("The suite \"", suite.name, "\" is due every ",
                 FormatDuration(Duration(latest.every_ms())), ", and has missed ",
                 Count(missed, "run"), " since ", TimeText(latest.submitted()), '.'),
             now);
  }
}

}  // namespace reprofarm
