#include "report/markdown.h"

#include <ranges>

#include "base/format/printable.h"
#include "base/text.h"
#include "proto/enum_words.h"
#include "report/finding_text.h"
#include "report/gaps.h"
#include "report/json.h"
#include "report/report_text.h"

namespace reprofarm {
namespace {

constexpr int kMostListed = 20;

// Escapes whatever could start markup, a link, a mention, an emoji or a formula. The result is safe
// anywhere but at the start of a line.
std::string Text(std::string_view raw) {
  constexpr std::string_view kSpecial = R"(\`*_{}[]<>#|~&!$@:)";
  std::string text;
  for (const char c : Printable(raw, 2000)) {
    if (kSpecial.find(c) != std::string_view::npos || (c == '.' && text.ends_with("www")))
      text += '\\';
    text += c;
  }
  return text;
}

std::string Section(std::string_view title, const std::vector<std::string>& items,
                    std::string_view heading = "") {
  if (items.empty()) return "";
  std::string text = Cat("\n### ", title, "\n\n", heading);
  for (const std::string& item : items | std::views::take(kMostListed)) text += item;
  const int64_t more = std::ssize(items) - kMostListed;
  return more > 0 ? Cat(text, "\nAnd ", more, " more.\n") : text;
}

std::string FindingItem(const v1::Finding& finding) {
  std::string text = Cat("- **", Text(finding.id()), ", ", Text(Word(finding.kind())), "** (",
                         Text(FindingStatusText(finding)), ") in ", Text(CasesText(finding)), ". ",
                         Text(finding.summary()));
  for (const std::string& line : ExplanationLines(finding.explanation()))
    text += Cat(' ', Text(line));
  return Cat(text, "\n  - Next: ", Text(finding.next_step()), '\n');
}

std::string CaseRow(const v1::CaseReport& case_report) {
  std::string row = Cat("| ", Text(case_report.name()), " | ", Word(case_report.verdict()), " |");
  for (const v1::Cell& cell : case_report.cells()) {
    std::vector<std::string> sides;
    for (const v1::Side& side : cell.sides())
      sides.push_back(Cat('`', DigestText(side), "` ×", side.devices_size()));
    row += Cat(' ', sides.empty() ? "none" : ListSome(sides, 3), " |");
  }
  return row + '\n';
}

}  // namespace

std::string FormatMarkdown(const v1::Report& report) {
  const v1::Run& run = report.run();
  std::vector<std::string> findings;
  for (const v1::Finding& finding : report.findings()) findings.push_back(FindingItem(finding));
  std::vector<std::string> gaps;
  for (const std::string& shortfall : report.coverage().shortfalls())
    gaps.push_back(Cat("- Too little evidence: ", Text(shortfall), '\n'));
  std::string coverage = Section("Too little evidence", gaps);
  for (const auto& [kind, list] : GapsByKind(report.coverage())) {
    gaps.clear();
    for (const SharedGap& gap : GroupByReason(*list))
      gaps.push_back(Cat("- ", kind.title, ": ", Text(GapText(gap, kMostListed)), '\n'));
    coverage += Section(kind.title, gaps);
  }
  std::string heading = "| case | verdict |";
  std::string rule = "|---|---|";
  for (const std::string& architecture : report.architectures()) {
    heading += Cat(' ', Text(architecture), " |");
    rule += "---|";
  }
  std::vector<std::string> cases;
  for (const v1::CaseReport& case_report : report.cases()) {
    if (case_report.verdict() != v1::VERDICT_PASS) cases.push_back(CaseRow(case_report));
  }
  return Cat("## ", VerdictHeading(report.verdict()), ": ", Text(run.suite()), ", run ", run.id(),
             run.state() == v1::RUN_STATE_RUNNING ? ", still running" : "", "\n\n",
             Text(CoverageText(report)), " Submitted ", TimeText(run.submitted()), ".\n",
             Section("Findings", findings),
             Section("Cases that did not pass", cases, Cat(heading, '\n', rule, '\n')), coverage);
}

}  // namespace reprofarm
