// A device, a case, and a case on a device, over their runs.
#include <algorithm>
#include <ranges>
#include <set>

#include "base/format/quantities.h"
#include "base/net/url.h"
#include "coordinator/server/reader.h"
#include "dashboard/pages/chart.h"
#include "dashboard/pages/matrix.h"
#include "dashboard/pages/pages.h"
#include "dashboard/pages/silicon.h"
#include "dashboard/pages/values.h"
#include "proto/enum_words.h"
#include "report/json.h"
#include "report/report_text.h"

namespace reprofarm {
namespace {

using Changes = google::protobuf::RepeatedPtrField<v1::EnvironmentChange>;

constexpr int kMostCasesOfADevice = 12;

std::string RatioText(double ratio) { return ratio > 0 ? Fixed(ratio, 2) + "×" : ""; }

std::string MedianText(const v1::Timing& timing) {
  return timing.median_microseconds() > 0 ? FormatMicroseconds(timing.median_microseconds()) : "";
}

void MarkDriver(int64_t run, const Changes& changes, Chart& chart) {
  for (const v1::EnvironmentChange& it : changes) {
    if (it.setting() == "driver") chart.marks[run] = Cat(it.before(), " → ", it.after());
  }
}

Values DeviceRunValues(const v1::DeviceRun& run) {
  return {{"run", run.run()},
          {"suite", run.suite()},
          {"submitted", TimeValues(run.submitted())},
          {"ran", run.ran()},
          {"expected", run.expected()},
          {"finding_ids", run.findings()},
          {"time", RatioText(run.relative_time())},
          {"changes", ListValues(run.changes(), ChangeValues)}};
}

Values LatestDigests(const Request& request, const std::string& device,
                     const std::vector<v1::DeviceRun>& runs) {
  const auto latest = std::ranges::find_if(runs, &v1::DeviceRun::has_environment);
  if (latest == runs.end()) return nullptr;
  const v1::Report report = request.reader.Report(latest->run());
  const CaseFilter filter{.device = device};
  std::vector<const v1::CaseReport*> cases = CasesBySeverity(report);
  std::erase_if(cases, [&](const v1::CaseReport* it) { return !filter.Admits(*it); });
  const int64_t more = std::max<int64_t>(std::ssize(cases) - kMostCasesOfADevice, 0);
  cases.resize(cases.size() - more);
  return {{"run", latest->run()}, {"matrix", MatrixValues(report, cases, filter)}, {"more", more}};
}

Values CellValues(const v1::CaseRun& run, const std::string& architecture, Lettering& letters) {
  const auto cell = std::ranges::find(run.cells(), architecture, &v1::CellSummary::architecture);
  if (cell == run.cells().end()) return {{"sides", Values::array()}, {"time", ""}};
  const auto side = [&](const v1::DigestShare& share) {
    Values values = letters.Of(ShownDigest(share));
    values["count"] = share.devices();
    return values;
  };
  return {{"sides", ListValues(cell->digests(), side)}, {"time", MedianText(cell->timing())}};
}

// The digest that the newest run expected is A. The others follow, the commonest first.
Lettering LettersOver(const std::vector<v1::CaseRun>& runs) {
  std::map<std::string, int64_t> devices;
  for (const v1::CaseRun& run : runs) {
    for (const v1::CellSummary& cell : run.cells()) {
      for (const v1::DigestShare& share : cell.digests())
        devices[ShownDigest(share)] += share.devices();
    }
  }
  const auto newest =
      std::ranges::find_if(runs, [](const auto& it) { return !it.expected().empty(); });
  return Lettering({newest == runs.end() ? "" : newest->expected()}, devices);
}

Values CaseRunValues(const v1::CaseRun& run) {
  return {{"run", run.run()},
          {"submitted", TimeValues(run.submitted())},
          {"verdict", Word(run.verdict())},
          {"by_group", run.by_group()}};
}

Chart ChartOfCase(const std::vector<v1::CaseRun>& runs) {
  Chart chart{.title = "Median time by architecture", .format = FormatMicroseconds};
  std::map<std::string, std::string> drivers;
  for (const v1::CaseRun& run : runs | std::views::reverse) {
    std::map<std::string, std::vector<std::string>> architectures_by_change;
    for (const v1::CellSummary& cell : run.cells()) {
      chart.series[cell.architecture()][run.run()] = cell.timing().median_microseconds();
      const std::string now = Join(cell.drivers(), " and ");
      const std::string before = std::exchange(drivers[cell.architecture()], now);
      if (before.empty() || before == now) continue;
      architectures_by_change[Cat(before, " → ", now)].push_back(cell.architecture());
    }
    for (const auto& [change, architectures] : architectures_by_change) {
      std::string& mark = chart.marks[run.run()];
      mark += Cat(mark.empty() ? "" : "; ", change, " on ", Join(architectures, ", "));
    }
  }
  return chart;
}

// One bar for each architecture, the fastest first.
Values BarValues(const v1::CaseRun& run) {
  std::multimap<double, const v1::CellSummary*> cells;
  for (const v1::CellSummary& cell : run.cells()) {
    const double median = cell.timing().median_microseconds();
    if (median > 0) cells.emplace(median, &cell);
  }
  return ListValues(cells, [&](const auto& entry) {
    const v1::Timing& timing = entry.second->timing();
    return Values{{"architecture", entry.second->architecture()},
                  {"time", MedianText(timing)},
                  {"ratio", RatioText(entry.first / cells.begin()->first)},
                  {"range", Cat(FormatMicroseconds(timing.least_microseconds()), " to ",
                                FormatMicroseconds(timing.most_microseconds()))},
                  {"percent", Fixed(std::max(100 * entry.first / cells.rbegin()->first, 0.5), 1)}};
  });
}

}  // namespace

std::string RenderDevice(const Request& request) {
  const DeviceDetail detail = LookUpDevice(request);
  const v1::Device& device = detail.device;
  const Paged<v1::DeviceRun> page = LookUpDeviceRuns(request);
  Chart chart{.title = "Time against the median of its architecture", .format = RatioText};
  for (const v1::DeviceRun& run : page.items) {
    if (run.relative_time() <= 0) continue;
    chart.series["This device"][run.run()] = run.relative_time();
    chart.series["Typical peer"][run.run()] = 1;
    MarkDriver(run.run(), run.changes(), chart);
  }
  Values values = DeviceValues(device);
  values["card"] = device.has_card() ? ToJson(device.card()) : Values();
  values["environment"] = PairValues(device.environment());
  values["findings"] = ListValues(detail.findings, FindingValues);
  values["silicon"] = SiliconValues(device, LookUpRecentDeviceRuns(request), detail.findings);
  values["runs"] = ListValues(page.items, DeviceRunValues);
  values["chart"] = ChartValues(chart);
  values["latest"] = LatestDigests(request, device.name(), page.items);
  values["log"] = ListValues(detail.log.changes(), [](const v1::DeviceChange& change) {
    return Values{{"became", Word(change.state())}, {"note", NoteValues(change.note())}};
  });
  values["next"] = page.next;
  return FillPage("device", {.title = device.name(), .section = "devices"}, std::move(values));
}

std::string RenderDeviceCase(const Request& request) {
  const v1::Device device = LookUpDevice(request).device;
  const Paged<v1::DeviceCaseRun> page = LookUpDeviceCaseRuns(request);
  std::vector<v1::CaseRun> all;
  all.reserve(page.items.size());
  for (const v1::DeviceCaseRun& run : page.items) all.push_back(run.all());
  Lettering letters = LettersOver(all);
  Chart chart{.title = "Time beside the median of its architecture", .format = FormatMicroseconds};
  Values runs = Values::array();
  for (const v1::DeviceCaseRun& run : page.items) {
    const std::string& architecture = run.environment().architecture();
    Values& row = runs.emplace_back(CaseRunValues(run.all()));
    row["own"] = ListValues(run.digests(), [&](const auto& it) { return letters.Of(it.digest()); });
    row["own_time"] = MedianText(run.timing());
    if (run.failed_self_checks() > 0) row["own"].push_back(letters.Of(FailedSelfCheckDigest()));
    row["problem"] = run.problem();
    row["peers"] = CellValues(run.all(), architecture, letters);
    row["changes"] = ListValues(run.changes(), ChangeValues);
    chart.series["This device"][run.all().run()] = run.timing().median_microseconds();
    for (const v1::CellSummary& cell : run.all().cells()) {
      if (cell.architecture() == architecture)
        chart.series["Typical peer"][run.all().run()] = cell.timing().median_microseconds();
    }
    MarkDriver(run.all().run(), run.changes(), chart);
  }
  const std::string name = all.empty() ? "A case with no history" : all.front().case_();
  return FillPage("device_case", {.title = Cat(name, " on ", device.name()), .section = "devices"},
                  {{"case", name},
                   {"case_id", PercentEncode(request.arguments.at(1))},
                   {"device", DeviceValues(device)},
                   {"chart", ChartValues(chart)},
                   {"runs", runs},
                   {"next", page.next}});
}

std::string RenderCase(const Request& request) {
  const Paged<v1::CaseRun> page = LookUpCaseRuns(request);
  std::set<std::string> columns;
  for (const v1::CaseRun& run : page.items) {
    for (const v1::CellSummary& cell : run.cells()) columns.insert(cell.architecture());
  }
  Lettering letters = LettersOver(page.items);
  const auto row = [&](const v1::CaseRun& run) {
    Values values = CaseRunValues(run);
    values["cells"] =
        ListValues(columns, [&](const std::string& it) { return CellValues(run, it, letters); });
    return values;
  };
  const bool is_empty = page.items.empty();
  const std::string name = is_empty ? "A case with no history" : page.items.front().case_();
  return FillPage("case", {.title = name, .section = "runs"},
                  {{"case", name},
                   {"columns", columns},
                   {"runs", ListValues(page.items, row)},
                   {"newest", is_empty ? 0 : page.items.front().run()},
                   {"bars", is_empty ? Values::array() : BarValues(page.items.front())},
                   {"chart", ChartValues(ChartOfCase(page.items))},
                   {"next", page.next}});
}

}  // namespace reprofarm
