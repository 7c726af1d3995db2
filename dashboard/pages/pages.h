// Whole HTML pages. All text from agents and suites is escaped. They throw as lookups.h says.
#pragma once

#include <string>

#include "dashboard/request.h"
#include "proto/report.pb.h"

namespace reprofarm {

// overview.cc
std::string RenderOverview(const Request& request);
std::string RenderRuns(const Request& request);
std::string RenderFindings(const Request& request);
std::string RenderDevices(const Request& request);

// run.cc
std::string RenderRun(const Request& request);
std::string RenderRunForDownload(const Request& request);
// Renders one self-contained HTML file, with each finding's evidence in it.
std::string RenderStandaloneReport(const v1::Report& report);

// evidence.cc
std::string RenderFinding(const Request& request);

// history.cc
std::string RenderDevice(const Request& request);
std::string RenderDeviceCase(const Request& request);
std::string RenderCase(const Request& request);

// comparison.cc
std::string RenderComparison(const Request& request);

// template.cc
std::string RenderError(int status, const std::string& message);

}  // namespace reprofarm
