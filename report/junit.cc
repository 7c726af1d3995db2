#include "report/junit.h"

#include <algorithm>

#include "base/format/printable.h"
#include "base/text.h"
#include "report/finding_terminal.h"
#include "report/report_terminal.h"

namespace reprofarm {
namespace {

std::string Xml(std::string_view text) {
  std::string escaped;
  for (const char c : PrintableLines(text)) {
    const bool is_special = c == '&' || c == '<' || c == '>' || c == '"' || c == '\n';
    escaped += is_special ? Cat("&#", int{c}, ';') : Cat(c);
  }
  return escaped;
}

// `problem` is "failure", "error" or empty. `notes` become its output, which fails nothing.
std::string JunitCase(const std::string& suite, const std::string& name, std::string_view problem,
                      const std::string& details, const std::string& notes) {
  const std::string open =
      Cat("    <testcase classname=\"", Xml(suite), "\" name=\"", Xml(name), '"');
  std::string body;
  if (!problem.empty()) {
    body = Cat('<', problem, " message=\"", Xml(details.substr(0, details.find('\n'))), "\">",
               Xml(details), "</", problem, '>');
  }
  if (!notes.empty()) body += Cat("<system-out>", Xml(notes), "</system-out>");
  return body.empty() ? open + "/>\n" : Cat(open, '>', body, "</testcase>\n");
}

}  // namespace

std::string FormatJunit(const v1::Report& report) {
  const std::string& suite = report.run().suite();
  std::string cases;
  int failures = 0;
  int errors = 0;
  const auto add = [&](const std::string& name, v1::Verdict verdict, const std::string& details,
                       const std::string& notes) {
    if (verdict == v1::VERDICT_PASS) {
      cases += JunitCase(suite, name, "", "", notes);
    } else {
      ++(verdict == v1::VERDICT_FAIL ? failures : errors);
      cases +=
          JunitCase(suite, name, verdict == v1::VERDICT_FAIL ? "failure" : "error", details, notes);
    }
  };
  for (const v1::CaseReport& case_report : report.cases()) {
    std::string failing;
    std::string notes = FormatGroups(case_report);
    for (const v1::Finding& finding : report.findings()) {
      if (std::ranges::count(finding.cases(), case_report.name()) == 0) continue;
      (finding.fails() ? failing : notes) += FormatFinding(finding);
    }
    add(case_report.name(), case_report.verdict(),
        failing.empty() ? "too little evidence" : failing, notes);
  }
  const bool is_covered =
      report.coverage().shortfalls().empty() && report.run().state() == v1::RUN_STATE_FINISHED;
  const std::string coverage = Cat(FormatCoverage(report.coverage()), CoverageText(report), '\n');
  add("coverage", is_covered ? v1::VERDICT_PASS : v1::VERDICT_INCOMPLETE,
      Cat("the run is incomplete\n", coverage), is_covered ? coverage : "");
  const std::string counts = Cat("tests=\"", report.cases_size() + 1, "\" failures=\"", failures,
                                 "\" errors=\"", errors, '"');
  return Cat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites ", counts,
             ">\n  <testsuite name=\"", Xml(suite), "\" ", counts, ">\n", cases,
             "  </testsuite>\n</testsuites>\n");
}

}  // namespace reprofarm
