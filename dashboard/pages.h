// Whole HTML pages. All text from agents and suites is escaped.
#pragma once

#include <string>

#include "proto/farm.pb.h"

namespace reprofarm {

std::string RenderOverview(const v1::RunList& runs, const v1::DeviceList& devices);
std::string RenderRun(const v1::Report& report);

}  // namespace reprofarm
