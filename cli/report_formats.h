// A run's report for people, scripts and CI servers.
#pragma once

#include <string>

#include "cli/command.h"
#include "proto/report.pb.h"

namespace reprofarm {

std::string FormatReport(const v1::Report& report);

// One test for each case and one for the run's coverage. Too little evidence is an error, so that
// no CI server reads it as a pass.
std::string FormatJunit(const v1::Report& report);

// --json and --junit, for the commands that end in a report.
class ReportFlags {
 public:
  void Declare(Flags& flags);
  // Prints and writes the report, and returns its verdict's exit code.
  ExitCode Deliver(const v1::Report& report) const;

 private:
  bool json_ = false;
  std::string junit_file_;
};

}  // namespace reprofarm
