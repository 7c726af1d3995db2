// The first page, and the lists that it leads to.
#include <algorithm>
#include <ranges>
#include <set>

#include "base/net/url.h"
#include "dashboard/lookups.h"
#include "dashboard/pages/pages.h"
#include "dashboard/pages/values.h"
#include "proto/enum_words.h"
#include "report/blame.h"
#include "report/json.h"

namespace reprofarm {
namespace {

constexpr int kMostFindings = 8;

bool IsRunning(const v1::Run& run) { return run.state() == v1::RUN_STATE_RUNNING; }

std::string OpenFindingsText(const v1::Overview& overview) {
  const int64_t open = overview.findings_size();
  const int64_t failing = std::ranges::count_if(overview.findings(), &v1::Finding::fails);
  const std::string start = Cat(Count(open, "finding"), open == 1 ? " is" : " are", " open");
  if (failing == open) return start + '.';
  if (failing == 0) return Cat(start, ", and ", open == 1 ? "fails" : "fail", " no run.");
  return Cat(start, ", of which ", failing, failing == 1 ? " fails" : " fail", " runs.");
}

// Why the verdict is what it is, a sentence for each cause.
std::vector<std::string> Reasons(const v1::Overview& overview) {
  std::vector<std::string> reasons;
  if (!overview.findings().empty()) reasons.push_back(OpenFindingsText(overview));
  if (!overview.excused().empty()) {
    reasons.push_back(Cat(
        "In service under a waiver or with a proved fault: ", ListSome(overview.excused()), '.'));
  }
  std::map<std::string, std::vector<std::string>> suites;
  for (const v1::SuiteStatus& suite : overview.suites()) {
    if (suite.is_overdue()) suites["Overdue"].push_back(suite.name());
    if (!suite.has_latest() || suite.is_dormant()) continue;
    const v1::Verdict verdict = suite.latest().verdict();
    if (verdict == v1::VERDICT_FAIL) suites["Failed"].push_back(suite.name());
    if (verdict == v1::VERDICT_INCOMPLETE) suites["Incomplete"].push_back(suite.name());
    if (verdict == v1::VERDICT_PASS && !suite.is_overdue())
      suites["Passed"].push_back(suite.name());
  }
  for (const auto& [word, names] : suites) reasons.push_back(Cat(word, ": ", ListSome(names), '.'));
  if (reasons.empty()) reasons.emplace_back("No suite has finished a whole run in the last week.");
  return reasons;
}

std::string Headline(v1::Verdict verdict) {
  if (verdict == v1::VERDICT_PASS) return "The fleet agrees";
  return verdict == v1::VERDICT_FAIL ? "The fleet has a fault" : "The fleet is not proven";
}

Values SuiteValues(const v1::SuiteStatus& suite) {
  const auto running = std::ranges::find_if(suite.runs(), IsRunning);
  return {{"name", suite.name()},
          {"in_url", PercentEncode(suite.name())},
          {"latest", suite.has_latest() ? RunValues(suite.latest()) : Values()},
          {"running", running == suite.runs().end() ? Values() : RunValues(*running)},
          {"runs", ListValues(suite.runs() | std::views::reverse, RunValues)},
          {"due", TimeValues(suite.due())},
          {"is_overdue", suite.is_overdue()},
          {"is_dormant", suite.is_dormant()}};
}

Values GroupValues(const v1::FleetGroup& group) {
  Values values = ToJson(group);
  values["query"] =
      Cat("architecture=", PercentEncode(group.architecture()),
          "&model=", PercentEncode(group.model()), "&driver=", PercentEncode(group.driver()));
  values["away"] = group.devices() - group.connected();
  return values;
}

}  // namespace

std::string RenderOverview(const Request& request) {
  const v1::Overview overview = LookUpOverview(request);
  Values findings = Values::array();
  for (const bool fails : {true, false}) {
    for (const v1::Finding& finding : overview.findings()) {
      if (finding.fails() == fails && findings.size() < kMostFindings)
        findings.push_back(FindingValues(finding));
    }
  }
  int64_t devices = 0;
  int64_t connected = 0;
  for (const v1::FleetGroup& group : overview.fleet()) {
    devices += group.devices();
    connected += group.connected();
  }
  const bool is_busy = std::ranges::any_of(overview.suites(), [](const v1::SuiteStatus& suite) {
    return std::ranges::any_of(suite.runs(), IsRunning);
  });
  const bool is_new = overview.suites().empty();
  const std::vector<std::string> blames = BlameHeadlines(overview.findings(), devices);
  const std::string headline = blames.empty() ? Headline(overview.verdict()) : blames.front();
  std::string reasons;
  for (const std::string& blame : blames | std::views::drop(1)) reasons += Cat(blame, ". ");
  return FillPage("overview",
                  {.title = is_new ? "Overview" : headline,
                   .section = "overview",
                   .refresh_seconds = is_busy || is_new ? 2 : 10},
                  {{"verdict", Word(overview.verdict())},
                   {"headline", headline},
                   {"reasons", reasons + Join(Reasons(overview), " ")},
                   {"suites", ListValues(overview.suites(), SuiteValues)},
                   {"findings", findings},
                   {"more_findings", std::max(overview.findings_size() - kMostFindings, 0)},
                   {"fleet", ListValues(overview.fleet(), GroupValues)},
                   {"device_count", devices},
                   {"connected_count", connected}});
}

std::string RenderRuns(const Request& request) {
  const Paged<v1::Run> page = LookUpRuns(request);
  const auto id_at = [&](size_t i) { return i < page.items.size() ? Cat(page.items[i].id()) : ""; };
  return FillPage("runs",
                  {.title = "Runs",
                   .section = "runs",
                   .refresh_seconds = std::ranges::any_of(page.items, IsRunning) ? 2 : 10},
                  {{"runs", ListValues(page.items, RunValues)},
                   {"chosen_suite", request.query.Text("suite")},
                   {"first_run", id_at(1)},
                   {"second_run", id_at(0)},
                   {"next", page.next}});
}

std::string RenderFindings(const Request& request) {
  const Paged<v1::Finding> page = LookUpFindings(request);
  return FillPage(
      "findings", {.title = "Findings", .section = "findings"},
      {{"findings", ListValues(page.items, FindingValues)},
       {"with_closed", request.query.Text("show") == "all"},
       {"q", request.query.Text("q")},
       {"shows",
        OptionValues({{"open", "open"}, {"failing", "failing"}, {"all", "open and closed"}},
                     request.query.Text("show"))},
       {"next", page.next}});
}

std::string RenderDevices(const Request& request) {
  const Paged<v1::Device> page = LookUpDevices(request);
  Values kept = Values::array();
  for (const char* key : {"architecture", "model", "driver"}) {
    if (const std::string value = request.query.Text(key); !value.empty())
      kept.push_back({{"key", key}, {"value", value}, {"without", request.query.With(key, "")}});
  }
  const std::multimap<std::string, v1::Finding> blamed = LookUpBlame(request);
  const auto blamed_names = std::views::keys(blamed);
  const auto row = [&](const v1::Device& device) {
    Values values = DeviceValues(device);
    const auto [first, end] = blamed.equal_range(device.name());
    values["blamed_in"] = ListValues(std::ranges::subrange(first, end), [](const auto& it) {
      return Values{{"id", it.second.id()}, {"tone", it.second.fails() ? "fail" : "warning"}};
    });
    return values;
  };
  return FillPage("devices", {.title = "Devices", .section = "devices"},
                  {{"devices", ListValues(page.items, row)},
                   {"q", request.query.Text("q")},
                   {"kept", kept},
                   {"blamed_count", std::set(blamed_names.begin(), blamed_names.end()).size()},
                   {"shows", OptionValues({{"all", "all"},
                                           {"blamed", "blamed"},
                                           {"away", "away"},
                                           {"out_of_service", "out of service"}},
                                          request.query.Text("show"))},
                   {"next", page.next}});
}

}  // namespace reprofarm
