#include "report/finding_text.h"

#include <array>
#include <charconv>
#include <map>

#include "base/format/hex.h"
#include "base/format/printable.h"
#include "base/format/quantities.h"
#include "base/text.h"
#include "proto/outputs.h"
#include "report/json.h"
#include "report/report_text.h"

namespace reprofarm {
namespace {

// The fewest digits that give the same number back.
std::string ShortestText(std::floating_point auto number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), number).ptr};
}

std::string NumberText(double number) { return ShortestText(static_cast<float>(number)); }

std::string ExtentText(const v1::Extent& extent, std::string_view noun) {
  if (extent.count() == 1) return Cat(noun, ' ', extent.first());
  return Cat(Count(extent.count(), noun), " from ", extent.first(), " to ", extent.last());
}

// This follows "the".
std::string MagnitudeText(const v1::Magnitude& it) {
  const auto rounded = [](double number) { return Significant(number, 3); };
  std::string text =
      Cat("largest difference is ", rounded(it.largest_difference()), ", and the RMS difference ",
          rounded(it.rms_difference()),
          it.is_partial() ? Cat(", in its first ", Count(it.elements(), "element")) : "", '.');
  if (!it.has_kl_divergence()) return text;
  const v1::Magnitude::TokenChange& token = it.first_token();
  return Cat(text, " The KL divergence is ", rounded(it.kl_divergence()), " nats. ",
             it.has_first_token() ? Cat("The first token that differs is that of row ", token.row(),
                                        ": ", token.first(), " against ", token.second(), '.')
                                  : "No token differs there.");
}

std::string SiteText(const v1::Explanation& explanation) {
  if (const v1::Output& output = explanation.output(); explanation.has_output()) {
    return Cat("First difference: ", output.name(), ", ", TypeText(output), ": ",
               explanation.has_more() ? "at least " : "",
               Count(explanation.differing_elements(), "element"), '.',
               explanation.has_magnitude() ? " The " + MagnitudeText(explanation.magnitude()) : "");
  }
  const bool is_model = explanation.sequence() > 0;
  return Cat(
      "First difference: ",
      is_model ? Cat("prompt ", explanation.sequence(), ", step ", explanation.step(), ", ") : "",
      explanation.layer() >= 0 ? Cat("layer ", explanation.layer(), ", ") : "", "operation ",
      explanation.operation(), ": ", explanation.has_more() ? "at least " : "",
      Count(explanation.differing_elements(), "element"), " in ",
      ExtentText(explanation.rows(), is_model ? "position" : "row"), ", ",
      ExtentText(explanation.columns(), "column"), '.');
}

std::string TokenText(const v1::Explanation& explanation) {
  if (!explanation.has_first_token()) return "No token differs.";
  const v1::TokenSplit& split = explanation.first_token();
  return Cat("First differing token: prompt ", split.sequence(), ", step ", split.step(),
             ": the suspect chose ", split.suspect_token(), ", and the peer ", split.peer_token(),
             ". The margins between their top two logits were ", NumberText(split.suspect_margin()),
             " and ", NumberText(split.peer_margin()), '.');
}

std::string UlpsText(const v1::Element& element) {
  return element.has_ulps() ? Cat(element.ulps()) : "-";
}

std::vector<std::vector<std::string>> OutputTable(const v1::Explanation& explanation,
                                                  int most_rows) {
  std::vector<std::vector<std::string>> rows = {
      {"index", "suspect", PeerWord(explanation), "xor", "ulps"}};
  for (const v1::Element& element : explanation.elements()) {
    if (std::ssize(rows) > most_rows) break;
    rows.push_back({Cat('[', Join(element.index(), ", "), ']'), ValueText(element.suspect()),
                    ValueText(element.peer()), Hex(element.xor_mask()), UlpsText(element)});
  }
  return rows;
}

}  // namespace

std::string CasesText(const v1::Finding& finding) {
  const int more = finding.cases_size() - 1;
  return Cat(finding.case_(), more > 0 ? Cat(" and ", Count(more, "more case")) : "");
}

std::string FindingStatusText(const v1::Finding& finding) {
  if (finding.has_closed()) return "closed";
  if (finding.has_waiver()) return Cat("waived until ", TimeText(finding.waiver().until()));
  return finding.fails() ? "fails" : "warning";
}

std::vector<v1::Finding> ByUrgency(std::vector<v1::Finding> findings) {
  std::multimap<std::pair<bool, bool>, v1::Finding*> ranked;
  for (v1::Finding& it : findings)
    ranked.emplace(std::pair(it.has_closed(), it.has_closed() || !it.fails()), &it);
  std::vector<v1::Finding> sorted;
  sorted.reserve(findings.size());
  for (const auto& [rank, finding] : ranked) sorted.push_back(std::move(*finding));
  return sorted;
}

std::string RecurrenceText(const v1::Finding& finding) {
  std::vector<std::string> parts;
  for (const v1::Recurrence& recurrence : finding.recurrences()) {
    parts.push_back(Cat(recurrence.device(), " in ", recurrence.wrong(), " of ",
                        Count(recurrence.executions(), "execution")));
  }
  return parts.empty() ? "" : Cat("Wrong: ", ListSome(parts), '.');
}

std::string ClearanceText(const v1::Finding& finding) {
  std::vector<std::string> parts;
  for (const v1::Suspect& it : finding.suspects()) {
    if (it.has_cleared()) {
      parts.push_back(Cat(it.device(), " is cleared"));
    } else if (it.clean_executions_needed() > 1) {
      parts.push_back(Cat(it.device(), " has had ", it.clean_executions(), " of the ",
                          it.clean_executions_needed(), " clean executions of ", it.case_(),
                          " that it needs"));
    }
  }
  return parts.empty() || finding.has_closed() ? "" : Cat("To close: ", ListSome(parts, 3), '.');
}

std::string ValueText(const v1::Value& value) {
  const double number = value.number();
  const bool is_single =
      value.bits().size() <= sizeof(float) && static_cast<float>(number) == number;
  return Cat(is_single ? NumberText(number) : ShortestText(number), " (", Hex(value.bits()), ')');
}

std::vector<std::string> OutputsLines(const v1::Finding& finding) {
  const v1::OutputChanges& changes = finding.outputs();
  if (changes.first().empty()) return {};
  std::vector<std::string> lines = {Cat("Outputs that differ: ", changes.differing(), " of ",
                                        changes.total(), ", from ", changes.first(0), " on.")};
  for (const v1::Magnitude& it : changes.magnitudes())
    lines.push_back(Cat("In ", it.output(), ", the ", MagnitudeText(it)));
  if (const v1::TextChange& text = changes.text(); changes.has_text()) {
    lines.push_back(Cat("Line ", text.line(), " of ", text.output(), " is \"", text.first(),
                        "\" against \"", text.second(), "\"."));
  }
  return lines;
}

std::vector<std::string> ExplanationLines(const v1::Explanation& explanation) {
  std::vector<std::string> lines;
  if (explanation.differing_elements() > 0) {
    lines.push_back(SiteText(explanation));
    if (explanation.sequence() > 0 && explanation.tries() > 0 &&
        explanation.state() == v1::EXPLANATION_STATE_EXPLAINED) {
      lines.push_back(TokenText(explanation));
    }
  }
  if (!explanation.summary().empty()) lines.push_back(explanation.summary());
  return lines;
}

bool IsOwnPeer(const v1::Explanation& explanation) {
  const v1::Party& suspect = explanation.suspect();
  const v1::Party& peer = explanation.peer();
  return !peer.device().empty() && peer.device() == suspect.device() &&
         peer.variation() == suspect.variation();
}

const char* PeerWord(const v1::Explanation& explanation) {
  return IsOwnPeer(explanation) ? "other launch" : "peer";
}

std::vector<std::string> PartyLines(const v1::Party& party) {
  const v1::Environment& environment = party.environment();
  std::vector<std::string> lines = {Cat(party.device(), ", ", environment.model(), " (",
                                        environment.architecture(), "), ", party.variation(),
                                        party.library().empty() ? "" : ", ", party.library())};
  if (party.has_card()) {
    const v1::Card& card = party.card();
    const auto known = [](const std::string& text) { return text.empty() ? "unknown" : text; };
    lines.push_back(Cat("serial ", known(card.serial()), ", PCI ", known(card.pci_address()),
                        ", VBIOS ", known(card.vbios()), ", ", party.device_id()));
  }
  lines.push_back(PairsText(environment.settings()));
  return lines;
}

std::vector<std::vector<std::string>> ElementTable(const v1::Explanation& explanation,
                                                   int most_rows) {
  if (explanation.has_output()) return OutputTable(explanation, most_rows);
  std::vector<std::vector<std::string>> rows = {{explanation.sequence() > 0 ? "position" : "row",
                                                 "column", "suspect", PeerWord(explanation), "xor",
                                                 "ulps", "reference"}};
  for (const v1::Element& element : explanation.elements()) {
    if (std::ssize(rows) > most_rows) break;
    rows.push_back({Cat(element.row()), Cat(element.column()), ValueText(element.suspect()),
                    ValueText(element.peer()), Hex(element.xor_mask()), UlpsText(element),
                    element.has_reference() ? ValueText(element.reference()) : "-"});
  }
  return rows;
}

std::string NoteText(const v1::Note& note) {
  return Printable(Cat(TimeText(note.at()), " by ", note.by(), ": ", note.reason()));
}

}  // namespace reprofarm
