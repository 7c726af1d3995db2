// --json, --junit, --markdown and --html, for the commands that end in a report.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cli/flags/command.h"
#include "proto/report.pb.h"

namespace reprofarm {

class ReportFlags {
 public:
  void Declare(Flags& flags);
  // Prints and writes the report, and returns its verdict's exit code. A file that cannot be
  // written makes a pass incomplete, and never hides a finding.
  ExitCode Deliver(const v1::Report& report) const;

 private:
  using Format = std::string (*)(const v1::Report&);

  bool json_ = false;
  std::vector<std::pair<std::string, Format>> files_;
};

}  // namespace reprofarm
