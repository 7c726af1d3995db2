#include "report/report_terminal.h"

#include <algorithm>

#include "base/format/printable.h"
#include "base/text.h"
#include "proto/enum_words.h"
#include "report/blame.h"
#include "report/finding_terminal.h"
#include "report/gaps.h"
#include "report/report_text.h"
#include "report/table.h"

namespace reprofarm {
namespace {

// The terminal shows this many of each list; --json has them all.
constexpr int kMostShown = 20;

std::string CellText(const v1::Cell& cell, bool groups_differ) {
  if (cell.sides().empty()) return "-";
  if (cell.sides_size() == 1 || cell.sides().rbegin()->failed_self_check())
    return DigestText(*cell.sides().rbegin());
  return Cat(Count(cell.sides_size(), "digest"), groups_differ ? " by group" : "");
}

std::string FormatMatrix(const v1::Report& report) {
  std::vector<std::vector<std::string>> rows = {{"case", "verdict"}};
  rows[0].insert(rows[0].end(), report.architectures().begin(), report.architectures().end());
  const CaseBlame blame(report);
  for (const v1::CaseReport& case_report : report.cases()) {
    std::vector<std::string> row = {case_report.name(), Word(case_report.verdict())};
    if (const std::set<std::string> culprits = blame.Culprits(case_report); !culprits.empty()) {
      row.back() += Cat(
          " on ", culprits.size() == 1 ? *culprits.begin() : Count(std::ssize(culprits), "device"));
    }
    for (const v1::Cell& cell : case_report.cells()) {
      row.push_back(Cat(CellText(cell, case_report.groups_differ()), ' ', TimingText(cell)));
    }
    rows.push_back(row);
  }
  return FormatTable(rows);
}

template <typename Items, typename Format>
std::string FormatSome(const Items& items, Format format) {
  std::string text;
  const auto count = static_cast<int>(items.size());
  for (int i = 0; i < std::min(count, kMostShown); ++i) text += format(items[i]);
  if (count > kMostShown) text += Cat("... and ", count - kMostShown, " more; see --json\n");
  return text;
}

std::string FormatAllGroups(const v1::Report& report) {
  std::vector<const v1::CaseReport*> differing;
  for (const v1::CaseReport& case_report : report.cases()) {
    if (case_report.groups_differ()) differing.push_back(&case_report);
  }
  return FormatSome(differing, [](const v1::CaseReport* c) { return FormatGroups(*c); });
}

std::string FormatDrift(const v1::Report& report) {
  DriftTable table = TabulateDrift(report);
  if (table.rows.empty()) return "";
  table.rows.insert(table.rows.begin(), table.heading);
  std::string text = "Drift, in prompts whose results differ:\n" + FormatTable(table.rows);
  for (const std::string& note : table.notes) text += Cat(Printable(note), '\n');
  return text;
}

std::string FormatConditions(const v1::Report& report) {
  std::vector<std::string> lines;
  for (const v1::Device& device : report.devices()) {
    const std::string text = TroubleText(device.conditions());
    if (!text.empty())
      lines.push_back(Cat("Note: ", Printable(device.name()), ": ", Printable(text), '\n'));
  }
  return FormatSome(lines, std::identity());
}

std::string Paragraph(const std::string& lines) { return lines.empty() ? "" : lines + '\n'; }

}  // namespace

std::string FormatGroups(const v1::CaseReport& case_report) {
  if (!case_report.groups_differ()) return "";
  std::string text = Cat("Note: ", Printable(GroupsHeading(case_report)), '\n');
  for (const std::string& line : GroupLines(case_report)) text += Cat("  ", Printable(line), '\n');
  return text;
}

std::string FormatCoverage(const v1::Coverage& coverage) {
  const auto gaps = [](std::string_view label, const auto& list) {
    return FormatSome(GroupByReason(list), [&](const SharedGap& gap) {
      std::string text = Cat(label, Printable(GapText(gap)), '\n');
      for (const std::string& line : gap.log) text += Cat("  | ", Printable(line), '\n');
      return text;
    });
  };
  // A reader must learn of each of these, so they are never cut short.
  const auto uncut = [](std::string_view label, const GapList& list) {
    std::string text;
    for (const SharedGap& gap : GroupByReason(list))
      text += Cat(label, Printable(GapText(gap, gap.devices.size())), '\n');
    return text;
  };
  return Cat(uncut("Left out: ", coverage.left_out()),
             uncut("Open fault on ", coverage.open_faults()),
             gaps("Not expected of ", coverage.not_expected()),
             gaps("Carried over for ", coverage.recent()), gaps("Retried on ", coverage.retried()),
             gaps("Limited on ", coverage.limited()), gaps("Missing on ", coverage.missing()),
             gaps("Not checked on ", coverage.unwitnessed()),
             FormatSome(coverage.shortfalls(), [](const std::string& shortfall) {
               return Cat("Too little evidence: ", Printable(shortfall), '\n');
             }));
}

std::string FormatReport(const v1::Report& report) {
  const v1::Run& run = report.run();
  return Cat(
      FormatMatrix(report), '\n',
      FormatSome(report.findings(), [](const v1::Finding& f) { return FormatFinding(f) + '\n'; }),
      Paragraph(FormatConditions(report)), Paragraph(FormatAllGroups(report)),
      Paragraph(FormatDrift(report)), Paragraph(FormatCoverage(report.coverage())),
      VerdictHeading(report.verdict()), ": run ", run.id(), " of \"", run.suite(), '"',
      run.state() == v1::RUN_STATE_RUNNING ? ", still running" : "", ". ",
      Printable(CoverageText(report)), '\n');
}

}  // namespace reprofarm
