#include "dashboard/api.h"

#include <array>
#include <nlohmann/json.hpp>

#include "dashboard/lookups.h"
#include "report/json.h"

namespace reprofarm {
namespace {

using Json = nlohmann::ordered_json;

template <typename Item>
Json ListOf(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) {
    if constexpr (std::is_pointer_v<Item>) {
      list.push_back(ToJson(*item));
    } else {
      list.push_back(ToJson(item));
    }
  }
  return list;
}

template <typename Item>
std::string PageText(const std::string& key, const Paged<Item>& page) {
  return JsonText(
      Json{{key, ListOf(page.items)}, {"next", page.next.empty() ? Json() : Json(page.next)}});
}

std::string Overview(const Request& request) { return JsonText(LookUpOverview(request)); }

std::string Runs(const Request& request) { return PageText("runs", LookUpRuns(request)); }

// The report's cases and devices are left out, since they have routes of their own.
std::string Run(const Request& request) {
  v1::Report report = LookUpReport(request);
  report.clear_cases();
  report.clear_devices();
  Json json = ToJson(report);
  json.erase("cases");
  json.erase("devices");
  return JsonText(json);
}

std::string RunCases(const Request& request) {
  return PageText("cases", SelectCases(request, LookUpReport(request)));
}

std::string RunDevices(const Request& request) {
  return PageText("devices", SelectRoster(request, LookUpReport(request)));
}

std::string FindingList(const Request& request) {
  return PageText("findings", LookUpFindings(request));
}

std::string Finding(const Request& request) {
  const FindingDetail detail = LookUpFinding(request);
  return JsonText(Json{{"finding", ToJson(detail.finding)}, {"changes", ListOf(detail.changes)}});
}

std::string Devices(const Request& request) { return PageText("devices", LookUpDevices(request)); }

std::string Device(const Request& request) {
  const DeviceDetail detail = LookUpDevice(request);
  return JsonText(Json{{"device", ToJson(detail.device)},
                       {"log", ToJson(detail.log)["changes"]},
                       {"findings", ListOf(detail.findings)}});
}

std::string DeviceRuns(const Request& request) {
  return PageText("runs", LookUpDeviceRuns(request));
}

std::string DeviceCase(const Request& request) {
  return PageText("runs", LookUpDeviceCaseRuns(request));
}

std::string Case(const Request& request) { return PageText("runs", LookUpCaseRuns(request)); }

std::string ComparedRuns(const Request& request) { return JsonText(LookUpComparison(request)); }

constexpr auto kRoutes = std::to_array<Route>({
    {"/api/v1/overview", Overview},
    {"/api/v1/runs", Runs},
    {"/api/v1/runs/*", Run},
    {"/api/v1/runs/*/cases", RunCases},
    {"/api/v1/runs/*/devices", RunDevices},
    {"/api/v1/findings", FindingList},
    {"/api/v1/findings/*", Finding},
    {"/api/v1/devices", Devices},
    {"/api/v1/devices/*", Device},
    {"/api/v1/devices/*/runs", DeviceRuns},
    {"/api/v1/devices/*/cases/*", DeviceCase},
    {"/api/v1/cases/*", Case},
    {"/api/v1/compare", ComparedRuns},
});

}  // namespace

std::span<const Route> ApiRoutes() { return kRoutes; }

std::string ApiError(const std::string& message) { return JsonText(Json{{"error", message}}); }

}  // namespace reprofarm
