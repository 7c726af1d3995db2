// A run's report for the terminal.
#pragma once

#include <string>

#include "proto/report.pb.h"

namespace reprofarm {

std::string FormatReport(const v1::Report& report);

// These give parts of the report, or "" if there is nothing to say.
std::string FormatCoverage(const v1::Coverage& coverage);
std::string FormatGroups(const v1::CaseReport& case_report);

}  // namespace reprofarm
