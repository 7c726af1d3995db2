#include "dashboard/lookups.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/format/encoding.h"
#include "base/format/hex.h"
#include "base/format/printable.h"
#include "coordinator/history/finding_requests.h"
#include "coordinator/history/overview.h"
#include "coordinator/history/reports.h"
#include "coordinator/history/run_summaries.h"
#include "coordinator/server/reader.h"
#include "proto/enum_words.h"
#include "proto/environment.h"
#include "report/finding_text.h"
#include "report/report_text.h"

namespace reprofarm {
namespace {

constexpr int64_t kHighestLimit = 1000;

int64_t LimitOf(const Request& request, int64_t fallback) {
  return request.query.Number("limit", fallback, 1, kHighestLimit);
}

// Reads one page of a list that grows at its head. `read` is asked for one item more than is
// wanted, which tells whether another page follows.
template <typename Read, typename Key>
auto PageBefore(const Request& request, Read read, Key key) {
  const int64_t limit = LimitOf(request, 50);
  auto items = request.reader.Ask([&](Store& store) { return read(store, limit + 1); });
  std::string next;
  if (std::ssize(items) > limit) {
    items.pop_back();
    next = request.Link("before", Cat(std::invoke(key, items.back())));
  }
  return Paged<typename decltype(items)::value_type>{std::move(items), next};
}

template <typename Read, typename Key>
auto PageOfRuns(const Request& request, Read read, Key key) {
  const int64_t before = request.query.Number("before", INT64_MAX, 1, INT64_MAX);
  return PageBefore(
      request, [&](Store& store, int64_t limit) { return read(store, RunRange{before, limit}); },
      key);
}

template <typename Item>
Paged<Item> PageFrom(const Request& request, std::vector<Item> all) {
  const int64_t from = std::min(request.query.Number("from", 0, 0, INT64_MAX), std::ssize(all));
  const int64_t end = std::min(from + LimitOf(request, 200), std::ssize(all));
  return {{std::make_move_iterator(all.begin() + from), std::make_move_iterator(all.begin() + end)},
          end < std::ssize(all) ? request.Link("from", Cat(end)) : ""};
}

bool Mentions(std::string_view text, std::string_view part) {
  return LowerCase(text).find(LowerCase(part)) != std::string::npos;
}

bool IsSelected(const v1::Device& device, const Query& query) {
  const auto fits = [&](const std::string& key, const std::string& value) {
    return query.Text(key).empty() || query.Text(key) == value;
  };
  const std::string text = query.Text("q");
  return fits("architecture", device.architecture()) && fits("model", device.model()) &&
         fits("driver", SettingOf(device.environment(), "driver")) &&
         (text.empty() || Mentions(Cat(device.name(), ' ', device.id(), ' ', device.architecture(),
                                       ' ', device.model(), ' ', PairsText(device.labels())),
                                   text));
}

Digest CaseIdOf(const std::string& argument) {
  const std::optional<std::string> id = FromHex(argument);
  if (!id) throw Error(ErrorKind::kNotFound, "there is no case ", Printable(argument, 64));
  return *id;
}

std::vector<v1::Finding> Briefly(std::vector<v1::Finding> findings) {
  for (v1::Finding& finding : findings) {
    finding.clear_sides();
    finding.clear_explanation();
  }
  return findings;
}

// Keeps the findings that have the text in their id, kind or cases, or in a suspect's name, id or
// labels.
void KeepMatching(Store& store, const std::string& text, std::vector<v1::Finding>& findings) {
  if (text.empty()) return;
  std::set<std::string> devices;
  for (const StoredDevice& device : store.devices().Devices()) {
    const v1::Hello& hello = device.hello;
    if (Mentions(Cat(hello.name(), ' ', hello.device_id(), ' ', PairsText(hello.labels())), text))
      devices.insert(hello.device_id());
  }
  std::erase_if(findings, [&](const v1::Finding& finding) {
    std::string spaced = Word(finding.kind());
    std::ranges::replace(spaced, '_', ' ');
    const auto is_found = [&](const v1::Suspect& it) { return devices.contains(it.device_id()); };
    return std::ranges::none_of(finding.suspects(), is_found) &&
           !Mentions(Cat(finding.id(), ' ', Word(finding.kind()), ' ', spaced, ' ',
                         Join(finding.cases(), " ")),
                     text);
  });
}

}  // namespace

CaseFilter CaseFilter::Of(const Query& query) {
  return {.text = query.Text("q"),
          .architecture = query.Text("architecture"),
          .device = query.Text("device"),
          .only_problems = query.Choice("show", {"all", "problems"}) == "problems"};
}

bool CaseFilter::Admits(const v1::Side& side) const {
  return device.empty() || std::ranges::find(side.devices(), device) != side.devices().end();
}

bool CaseFilter::Admits(const v1::Cell& cell) const {
  return (architecture.empty() || cell.architecture() == architecture) &&
         (device.empty() ||
          std::ranges::any_of(cell.sides(), [&](const v1::Side& side) { return Admits(side); }));
}

bool CaseFilter::Admits(const v1::CaseReport& case_report) const {
  if (only_problems && case_report.verdict() == v1::VERDICT_PASS) return false;
  if (!Mentions(case_report.name(), text)) return false;
  return (architecture.empty() && device.empty()) ||
         std::ranges::any_of(case_report.cells(), [&](const v1::Cell& it) { return Admits(it); });
}

v1::Overview LookUpOverview(const Request& request) {
  return request.reader.Ask([](Store& store) { return BuildOverview(store, WallClock()); });
}

Paged<v1::Run> LookUpRuns(const Request& request) {
  return PageOfRuns(
      request,
      [&](Store& store, RunRange range) {
        return store.runs().Runs(request.query.Text("suite"), range);
      },
      &v1::Run::id);
}

Paged<v1::Finding> LookUpFindings(const Request& request) {
  const std::string show = request.query.Choice("show", {"open", "failing", "all"});
  const auto read = [&](Store& store, int64_t limit) {
    std::vector<v1::Finding> all =
        ByUrgency(Briefly(store.findings().NewestFindings(show == "all")));
    const auto before = std::ranges::find(all, request.query.Text("before"), &v1::Finding::id);
    if (before != all.end()) all.erase(all.begin(), before + 1);
    if (show == "failing") std::erase_if(all, std::not_fn(&v1::Finding::fails));
    KeepMatching(store, request.query.Text("q"), all);
    all.resize(std::min(std::ssize(all), limit));
    return all;
  };
  return PageBefore(request, read, &v1::Finding::id);
}

std::multimap<std::string, v1::Finding> LookUpBlame(const Request& request) {
  std::multimap<std::string, v1::Finding> blamed;
  for (const v1::Finding& finding :
       request.reader.Ask([](Store& store) { return store.findings().Findings(); })) {
    v1::Finding brief;
    brief.set_id(finding.id());
    brief.set_fails(finding.fails());
    for (const std::string& name : finding.devices()) blamed.emplace(name, brief);
  }
  return blamed;
}

Paged<v1::Device> LookUpDevices(const Request& request) {
  const std::string show =
      request.query.Choice("show", {"all", "blamed", "away", "out_of_service"});
  v1::ListDevicesRequest which;
  which.set_with_retired(show == "out_of_service");
  v1::DeviceList list = request.reader.Devices(which);
  std::multimap<std::string, v1::Finding> blamed;
  if (show == "blamed") blamed = LookUpBlame(request);
  std::vector<v1::Device> selected;
  for (v1::Device& device : *list.mutable_devices()) {
    if (show == "blamed" && !blamed.contains(device.name())) continue;
    if (show == "away" && device.connected()) continue;
    if (show == "out_of_service" && device.state() == v1::DEVICE_STATE_IN_SERVICE) continue;
    if (IsSelected(device, request.query)) selected.push_back(std::move(device));
  }
  return PageFrom(request, std::move(selected));
}

v1::Comparison LookUpComparison(const Request& request) {
  v1::CompareRequest runs;
  runs.set_first_run(request.query.Number("first", 0, 1, INT64_MAX));
  runs.set_second_run(request.query.Number("second", 0, 1, INT64_MAX));
  if (runs.first_run() == 0 || runs.second_run() == 0 || runs.first_run() == runs.second_run())
    throw BadInput("name two different runs, as in ?first=12&second=13");
  return request.reader.Compare(runs);
}

v1::Report LookUpReport(const Request& request) {
  const std::optional<int64_t> run = ParseWholeNumber(request.arguments.at(0));
  if (!run)
    throw Error(ErrorKind::kNotFound, "there is no run ", Printable(request.arguments[0], 40));
  return request.reader.Report(*run);
}

FindingDetail LookUpFinding(const Request& request) {
  return request.reader.Ask([&](Store& store) {
    FindingDetail detail{.finding = GetFinding(store, request.arguments.at(0), WallClock())};
    detail.changes = ChangesAtFirstSight(store, detail.finding);
    return detail;
  });
}

DeviceDetail LookUpDevice(const Request& request) {
  return request.reader.Ask([&](Store& store) {
    const StoredDevice stored = store.devices().GetDevice(request.arguments.at(0));
    DeviceDetail detail{.device = DescribeDevice(stored, WallClock()),
                        .log = store.devices().DeviceLog(stored.id),
                        .findings = Briefly(store.findings().NewestFindings(false))};
    std::erase_if(detail.findings, [&](const v1::Finding& finding) {
      return std::ranges::count(finding.devices(), detail.device.name()) == 0;
    });
    return detail;
  });
}

Paged<v1::DeviceRun> LookUpDeviceRuns(const Request& request) {
  return PageOfRuns(
      request,
      [&](Store& store, RunRange range) {
        return DeviceHistory(store, store.devices().GetDevice(request.arguments.at(0)).id, range);
      },
      &v1::DeviceRun::run);
}

std::vector<v1::DeviceRun> LookUpRecentDeviceRuns(const Request& request) {
  constexpr int64_t kRecentRuns = 400;
  return request.reader.Ask([&](Store& store) {
    return store.history().DeviceRuns(store.devices().GetDevice(request.arguments.at(0)).id,
                                      {.limit = kRecentRuns});
  });
}

Paged<v1::CaseRun> LookUpCaseRuns(const Request& request) {
  const Digest id = CaseIdOf(request.arguments.at(0));
  return PageOfRuns(
      request, [&](Store& store, RunRange range) { return store.history().CaseRuns(id, range); },
      &v1::CaseRun::run);
}

Paged<v1::DeviceCaseRun> LookUpDeviceCaseRuns(const Request& request) {
  const Digest id = CaseIdOf(request.arguments.at(1));
  return PageOfRuns(
      request,
      [&](Store& store, RunRange range) {
        return DeviceCaseHistory(store, store.devices().GetDevice(request.arguments[0]).id, id,
                                 range);
      },
      [](const v1::DeviceCaseRun& run) { return run.all().run(); });
}

Paged<const v1::CaseReport*> SelectCases(const Request& request, const v1::Report& report) {
  const CaseFilter filter = CaseFilter::Of(request.query);
  std::vector<const v1::CaseReport*> selected;
  for (const v1::CaseReport* case_report : CasesBySeverity(report)) {
    if (filter.Admits(*case_report)) selected.push_back(case_report);
  }
  return PageFrom(request, std::move(selected));
}

Paged<const v1::Device*> SelectRoster(const Request& request, const v1::Report& report) {
  std::vector<const v1::Device*> selected;
  for (const v1::Device& device : report.devices()) {
    if (IsSelected(device, request.query)) selected.push_back(&device);
  }
  return PageFrom(request, std::move(selected));
}

}  // namespace reprofarm
