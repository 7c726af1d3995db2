// One run, as a page and as a file.
#include <map>
#include <ranges>

#include "coordinator/server/reader.h"
#include "dashboard/pages/evidence.h"
#include "dashboard/pages/matrix.h"
#include "dashboard/pages/pages.h"
#include "dashboard/pages/values.h"
#include "proto/environment.h"
#include "report/gaps.h"
#include "report/report_text.h"

namespace reprofarm {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;

constexpr int kMostRunFindings = 50;
constexpr int kMostReasons = 20;

Values GapValues(const GapKind& kind, const GapList& gaps, int most_names) {
  const std::vector<SharedGap> causes = GroupByReason(gaps);
  const auto line = [&](const SharedGap& cause) {
    return Values{{"reason", cause.reason},
                  {"who", NamesValues(cause.devices, most_names)},
                  {"cases", GapCasesText(cause)},
                  {"log", Join(cause.log, "\n")}};
  };
  return {{"field", kind.field},
          {"title", kind.title},
          {"causes", ListValues(causes | std::views::take(kMostReasons), line)},
          {"more_causes", std::max<int64_t>(std::ssize(causes) - kMostReasons, 0)}};
}

Values RosterValues(const v1::Report& report, int most_names) {
  std::map<std::tuple<std::string, std::string, std::string>, Names> groups;
  Values marked = Values::array();
  for (const v1::Device& device : report.devices()) {
    *groups[{device.architecture(), device.model(), SettingOf(device.environment(), "driver")}]
         .Add() = device.name();
    const std::string trouble = TroubleText(device.conditions());
    if (!device.drill().empty() || !trouble.empty())
      marked.emplace_back(DeviceValues(device))["trouble"] = trouble;
  }
  const auto line = [&](const auto& entry) {
    const auto& [architecture, model, driver] = entry.first;
    return Values{{"architecture", architecture},
                  {"model", model},
                  {"driver", driver},
                  {"count", entry.second.size()},
                  {"who", NamesValues(entry.second, most_names)}};
  };
  return {{"groups", ListValues(groups, line)}, {"marked", marked}};
}

Values DriftValues(const v1::Report& report) {
  DriftTable table = TabulateDrift(report);
  if (table.rows.empty()) return nullptr;
  table.rows.insert(table.rows.begin(), table.heading);
  Values values = TableValues(table.rows);
  values["notes"] = table.notes;
  return values;
}

Values ReportValues(const v1::Report& report, int most_names) {
  Values values = RunValues(report.run());
  values["status"] = StatusWord(report.run().state(), report.verdict());
  values["coverage"] = CoverageText(report);
  values["shortfalls"] = report.coverage().shortfalls();
  values["more_findings"] = std::max(report.findings_size() - kMostRunFindings, 0);
  values["drift"] = DriftValues(report);
  values["roster"] = RosterValues(report, most_names);
  values["gaps"] = Values::array();
  for (const auto& [kind, gaps] : GapsByKind(report.coverage())) {
    if (!gaps->empty()) values["gaps"].push_back(GapValues(kind, *gaps, most_names));
  }
  values["differences"] = Values::array();
  for (const v1::CaseReport& it : report.cases()) {
    if (it.groups_differ())
      values["differences"].push_back({{"title", GroupsHeading(it)}, {"lines", GroupLines(it)}});
  }
  return values;
}

Values FilterValues(const v1::Report& report, const CaseFilter& filter) {
  std::vector<std::pair<std::string, std::string>> architectures = {{"", "all"}};
  for (const std::string& name : report.architectures()) architectures.emplace_back(name, name);
  return {{"q", filter.text},
          {"device", filter.device},
          {"only_problems", filter.only_problems},
          {"architectures", OptionValues(architectures, filter.architecture)}};
}

int64_t RunBefore(const Request& request, const v1::Run& run) {
  v1::ListRunsRequest earlier;
  earlier.set_suite(run.suite());
  earlier.set_before(run.id());
  earlier.set_limit(1);
  const v1::RunList list = request.reader.Runs(earlier);
  return list.runs().empty() ? 0 : list.runs(0).id();
}

std::string TitleOf(const v1::Run& run) { return Cat("Run ", run.id(), " of ", run.suite()); }

}  // namespace

std::string RenderRun(const Request& request) {
  const v1::Report report = LookUpReport(request);
  const CaseFilter filter = CaseFilter::Of(request.query);
  const Paged<const v1::CaseReport*> page = SelectCases(request, report);
  Values values = ReportValues(report, /*most_names=*/6);
  values["findings"] =
      ListValues(report.findings() | std::views::take(kMostRunFindings), FindingValues);
  values["matrix"] = MatrixValues(report, page.items, filter);
  values["filter"] = FilterValues(report, filter);
  values["next"] = page.next;
  values["run_before"] = RunBefore(request, report.run());
  const bool is_running = report.run().state() == v1::RUN_STATE_RUNNING;
  return FillPage(
      "run",
      {.title = TitleOf(report.run()), .section = "runs", .refresh_seconds = is_running ? 2 : 60},
      std::move(values));
}

std::string RenderRunForDownload(const Request& request) {
  return RenderStandaloneReport(LookUpReport(request));
}

std::string RenderStandaloneReport(const v1::Report& report) {
  Values values = ReportValues(report, /*most_names=*/1000);
  values["findings"] =
      ListValues(report.findings() | std::views::take(kMostRunFindings), EvidenceValues);
  values["matrix"] = MatrixValues(report, CasesBySeverity(report), {});
  return FillPage("run",
                  {.title = TitleOf(report.run()), .refresh_seconds = 0, .is_standalone = true},
                  std::move(values));
}

}  // namespace reprofarm
