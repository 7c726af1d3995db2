#include "report/finding_terminal.h"

#include "base/format/printable.h"
#include "base/text.h"
#include "proto/enum_words.h"
#include "report/finding_text.h"
#include "report/json.h"
#include "report/report_text.h"
#include "report/table.h"

namespace reprofarm {
namespace {

constexpr int kMostSides = 8;
constexpr int kMostElements = 16;

// Empty lines are left out.
std::string Indented(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    if (!line.empty()) text += Cat("  ", Printable(line), '\n');
  }
  return text;
}

std::string SideText(const v1::Side& side) {
  std::vector<std::string> parts;
  if (side.known_answer()) parts.emplace_back("the known answer");
  if (side.baseline()) parts.emplace_back("the baseline");
  if (!side.devices().empty()) {
    parts.push_back(Cat(ListSome(side.devices(), 8), " (", Join(side.architectures(), ", "), ')'));
  }
  return Cat(DigestText(side), "  ", Join(parts, "; "));
}

}  // namespace

std::string FormatFinding(const v1::Finding& finding) {
  std::vector<std::string> lines = {finding.summary()};
  for (int i = 0; i < finding.sides_size() && finding.kind() != v1::FINDING_KIND_SLOW_DEVICE; ++i) {
    if (i == kMostSides) {
      lines.push_back(Cat("and ", Count(finding.sides_size() - i, "more digest")));
      break;
    }
    lines.push_back(SideText(finding.sides(i)));
  }
  lines.push_back(RecurrenceText(finding));
  lines.push_back(ClearanceText(finding));
  std::ranges::move(OutputsLines(finding), std::back_inserter(lines));
  std::ranges::move(ExplanationLines(finding.explanation()), std::back_inserter(lines));
  if (finding.first_run() != finding.last_run()) {
    lines.push_back(Cat("First seen ", TimeText(finding.first_seen()), ", and last in run ",
                        finding.last_run(), '.'));
  }
  if (finding.has_waiver()) lines.push_back("Waived " + NoteText(finding.waiver().note()));
  lines.push_back(finding.has_closed() ? "Closed " + NoteText(finding.closed())
                                       : "Next: " + finding.next_step());
  const bool simply_fails = finding.fails() && !finding.has_closed();
  return Cat("Finding ", finding.id(), ": ", Word(finding.kind()), " in ",
             Printable(CasesText(finding)),
             simply_fails ? "" : Cat(" (", FindingStatusText(finding), ')'), '\n', Indented(lines));
}

std::string FormatExplanation(const v1::Explanation& explanation) {
  std::string text = Cat(
      "Case: ", Printable(explanation.case_()), "\nSuspect:\n",
      Indented(PartyLines(explanation.suspect())), "Peer:\n",
      IsOwnPeer(explanation) ? Indented({kOwnPeerText}) : Indented(PartyLines(explanation.peer())));
  if (explanation.elements().empty()) return text;
  text += '\n' + FormatTable(ElementTable(explanation, kMostElements));
  const int64_t more = explanation.differing_elements() - kMostElements;
  return more > 0 ? Cat(text, "... and ", more, " more; --json has the first 256\n") : text;
}

}  // namespace reprofarm
