// Looks up what a request asks about, for the pages and the API alike. The functions throw
// ErrorKind::kNotFound for a wrong argument, and ErrorKind::kBadInput for a wrong query.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "dashboard/request.h"
#include "proto/farm.pb.h"
#include "proto/status.pb.h"

namespace reprofarm {

template <typename Item>
struct Paged {
  std::vector<Item> items;
  std::string next;  // The path and the query of the next page; empty on the last.
};

struct FindingDetail {
  v1::Finding finding;
  std::vector<v1::EnvironmentChange> changes;  // What changed in its first run.
};

struct DeviceDetail {
  v1::Device device;
  v1::DeviceLog log;
  std::vector<v1::Finding> findings;  // The open ones that blame it.
};

// Empty fields let everything through.
struct CaseFilter {
  std::string text;
  std::string architecture;
  std::string device;
  bool only_problems = false;

  static CaseFilter Of(const Query& query);
  bool Admits(const v1::Cell& cell) const;
  bool Admits(const v1::Side& side) const;
  bool Admits(const v1::CaseReport& case_report) const;
};

v1::Overview LookUpOverview(const Request& request);
Paged<v1::Run> LookUpRuns(const Request& request);
Paged<v1::Finding> LookUpFindings(const Request& request);
Paged<v1::Device> LookUpDevices(const Request& request);
// The open findings, by the name of each device that they blame. They have only `id` and `fails`.
std::multimap<std::string, v1::Finding> LookUpBlame(const Request& request);
v1::Comparison LookUpComparison(const Request& request);

// These look up the run, finding, device or case that the request's first argument names.
v1::Report LookUpReport(const Request& request);
FindingDetail LookUpFinding(const Request& request);
DeviceDetail LookUpDevice(const Request& request);
Paged<v1::DeviceRun> LookUpDeviceRuns(const Request& request);
// The device's last few hundred runs, whatever page is asked for.
std::vector<v1::DeviceRun> LookUpRecentDeviceRuns(const Request& request);
Paged<v1::CaseRun> LookUpCaseRuns(const Request& request);
// The request's first argument is the device, and its second is the case.
Paged<v1::DeviceCaseRun> LookUpDeviceCaseRuns(const Request& request);

// The results of these two point into the report.
Paged<const v1::CaseReport*> SelectCases(const Request& request, const v1::Report& report);
Paged<const v1::Device*> SelectRoster(const Request& request, const v1::Report& report);

}  // namespace reprofarm
