#include "cli/flags/report_flags.h"

#include "base/error.h"
#include "base/format/printable.h"
#include "cli/client/farm_command.h"
#include "dashboard/pages/pages.h"
#include "report/junit.h"
#include "report/markdown.h"
#include "report/report_terminal.h"

namespace reprofarm {

void ReportFlags::Declare(Flags& flags) {
  const auto declare = [&](const std::string& name, const std::string& help, Format format) {
    flags.Add(name, "FILE", help, [this, format](const std::string& file) {
      CheckWritable(file);
      files_.emplace_back(file, format);
    });
  };
  declare("--junit", "Also write the report as JUnit XML", FormatJunit);
  declare("--markdown", "Also write a summary in Markdown", FormatMarkdown);
  declare("--html", "Also write the report as one HTML file", RenderStandaloneReport);
  flags.Json(json_);
}

ExitCode ReportFlags::Deliver(const v1::Report& report) const {
  std::cout << (json_ ? JsonText(report) : FormatReport(report)) << std::flush;
  ExitCode code = ExitCodeOf(report.verdict());
  for (const auto& [file, format] : files_) {
    try {
      // Each format can show tokens, elements of tensors or a program's log.
      WriteFile(file, {format(report)}, Access::kOwner);
    } catch (const Error& error) {
      std::cerr << Cat("reprofarm: ", Printable(error.what()), '\n');
      if (code == ExitCode::kPass) code = ExitCode::kIncomplete;
    }
  }
  return code;
}

}  // namespace reprofarm
