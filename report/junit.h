// A run's report as JUnit XML, for CI servers.
#pragma once

#include <string>

#include "proto/report.pb.h"

namespace reprofarm {

// One test for each case and one for the run's coverage. Too little evidence is an error, so that
// no CI server reads it as a pass.
std::string FormatJunit(const v1::Report& report);

}  // namespace reprofarm
