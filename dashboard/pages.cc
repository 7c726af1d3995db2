#include "dashboard/pages.h"

#include <algorithm>
#include <climits>
#include <kainjow/mustache.hpp>
#include <map>
#include <nlohmann/json.hpp>

#include "base/embedded.h"
#include "base/error.h"
#include "base/format.h"
#include "proto/finding_text.h"
#include "proto/json.h"
#include "proto/report_text.h"

namespace reprofarm {
namespace {

namespace mustache = kainjow::mustache;
using Json = nlohmann::ordered_json;

// An empty string or list is false, and a list "x" comes with "has_x", for the headings around it.
mustache::data ToData(const Json& json) {
  if (json.is_object()) {
    mustache::data object;
    for (const auto& [key, value] : json.items()) {
      object.set(key, ToData(value));
      if (value.is_array()) object.set("has_" + key, !value.empty());
    }
    return object;
  }
  if (json.is_array()) {
    mustache::data list(mustache::data::type::list);
    for (const Json& item : json) list.push_back(ToData(item));
    return list;
  }
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_null()) return false;
  const std::string text = json.is_string() ? json.get<std::string>() : json.dump();
  return text.empty() ? mustache::data(false) : mustache::data(text);
}

std::string Fill(std::string_view name, const Json& values) {
  mustache::mustache page(std::string(EmbeddedFile(Cat("dashboard/templates/", name, ".html"))));
  std::string html = page.render(ToData(values));
  if (!page.is_valid()) throw Error(ErrorKind::kInternal, name, ".html: ", page.error_message());
  return html;
}

std::string Page(std::string_view name, const std::string& title, bool is_live,
                 const Json& values) {
  return Fill("layout", {{"title", title}, {"live", is_live}, {"body", Fill(name, values)}});
}

Json RunValues(const v1::Run& run, v1::Verdict verdict) {
  Json values = ToJson(run);
  values["status"] = StatusWord(run.state(), verdict);
  return values;
}

Json DeviceValues(const google::protobuf::RepeatedPtrField<v1::Device>& devices) {
  Json list = Json::array();
  for (const v1::Device& device : devices) {
    Json& values = list.emplace_back(ToJson(device));
    if (device.state() == v1::DEVICE_STATE_IN_SERVICE) values["state"] = "";
    values["labels"] = PairsText(device.labels());
    values["environment"] = PairsText(device.environment());
  }
  return list;
}

Json SideValues(const v1::Side& side) {
  return {{"digest", Hex(side.digest())},
          {"short", DigestText(side)},
          {"known_answer", side.known_answer()},
          {"baseline", side.baseline()},
          {"count", Count(side.devices_size(), "device")},
          {"members", ListSome(side.devices(), 12)},
          {"architectures", Join(side.architectures(), ", ")},
          {"executions", side.executions()}};
}

// The known answer first, then by the number of devices.
std::vector<std::string> RankDigests(const v1::CaseReport& case_report) {
  std::map<std::string, int> devices;
  for (const v1::Cell& cell : case_report.cells()) {
    for (const v1::Side& side : cell.sides()) devices[side.digest()] += side.devices_size();
  }
  if (!case_report.known_answer().empty()) devices[case_report.known_answer()] = INT_MAX;
  std::vector<std::string> digests;
  digests.reserve(devices.size());
  for (const auto& [digest, count] : devices) digests.push_back(digest);
  std::ranges::sort(digests, std::greater(),
                    [&](const std::string& digest) { return devices[digest]; });
  return digests;
}

// Equal digests of one case carry the same letter, so that colour is not the only sign.
Json MatrixRow(const v1::CaseReport& case_report) {
  const std::vector<std::string> digests = RankDigests(case_report);
  Json cells = Json::array();
  for (const v1::Cell& cell : case_report.cells()) {
    Json sides = Json::array();
    for (const v1::Side& side : cell.sides()) {
      const auto index = std::ranges::find(digests, side.digest()) - digests.begin();
      sides.emplace_back(SideValues(side))["letter"] =
          index < 26 ? Cat(static_cast<char>('A' + index)) : Cat(index + 1);
    }
    cells.push_back({{"sides", sides}, {"time", TimingText(cell)}});
  }
  return {{"name", case_report.name()},
          {"verdict", Word(case_report.verdict())},
          {"has_known_answer", !case_report.known_answer().empty()},
          {"by_group", !case_report.groups().empty()},
          {"cells", cells}};
}

Json GroupValues(const v1::Report& report) {
  Json list = Json::array();
  for (const v1::CaseReport& case_report : report.cases()) {
    if (!case_report.groups_differ()) continue;
    list.push_back({{"heading", GroupsHeading(case_report)}, {"lines", GroupLines(case_report)}});
  }
  return list;
}

Json DriftValues(const v1::Report& report) {
  const DriftTable table = TabulateDrift(report);
  if (table.rows.empty()) return nullptr;
  Json rows = Json::array();
  for (const std::vector<std::string>& row : table.rows) rows.push_back({{"cells", row}});
  return {{"heading", table.heading}, {"rows", rows}, {"notes", table.notes}};
}

Json GapValues(const google::protobuf::RepeatedPtrField<v1::Gap>& gaps) {
  Json list = Json::array();
  for (const v1::Gap& gap : gaps) list.push_back(GapText(gap));
  return list;
}

}  // namespace

std::string RenderOverview(const v1::RunList& runs, const v1::DeviceList& devices) {
  Json run_list = Json::array();
  for (const v1::Run& run : runs.runs()) run_list.push_back(RunValues(run, run.verdict()));
  return Page(
      "overview", "Overview", /*is_live=*/true,
      {{"runs", run_list},
       {"devices", DeviceValues(devices.devices())},
       {"connected_count", std::ranges::count_if(devices.devices(), &v1::Device::connected)},
       {"device_count", devices.devices_size()}});
}

std::string RenderRun(const v1::Report& report) {
  const v1::Coverage& coverage = report.coverage();
  Json values = RunValues(report.run(), report.verdict());
  values["coverage"] = CoverageText(report);
  values["shortfalls"] = coverage.shortfalls();
  values["missing"] = GapValues(coverage.missing());
  values["not_expected"] = GapValues(coverage.not_expected());
  values["retried"] = GapValues(coverage.retried());
  values["unwitnessed"] = GapValues(coverage.unwitnessed());
  values["groups"] = GroupValues(report);
  values["drift"] = DriftValues(report);
  values["columns"] = report.architectures();
  values["devices"] = DeviceValues(report.devices());
  for (const v1::CaseReport& case_report : report.cases())
    values["cases"].push_back(MatrixRow(case_report));
  values["findings"] = Json::array();
  for (const v1::Finding& finding : report.findings()) {
    Json& entry = values["findings"].emplace_back(ToJson(finding));
    entry["case"] = CasesText(finding);
    entry["standing"] = StandingText(finding);
    entry["recurrence"] = RecurrenceText(finding);
    entry["outputs"] = OutputsText(finding);
    entry["explanation"] = ExplanationLines(finding.explanation());
    entry["sides"] = Json::array();
    for (const v1::Side& side : finding.sides()) entry["sides"].push_back(SideValues(side));
  }
  return Page("run", Cat("Run ", report.run().id()), report.run().state() == v1::RUN_STATE_RUNNING,
              values);
}

}  // namespace reprofarm
