#include "dashboard/pages/matrix.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/format/hex.h"
#include "base/net/url.h"
#include "dashboard/pages/values.h"
#include "proto/enum_words.h"
#include "report/blame.h"
#include "report/report_text.h"

namespace reprofarm {
namespace {

constexpr int kMostSidesInACell = 4;

// A is the known answer, or the baseline, or else the commonest digest among unblamed devices.
Lettering LettersOf(const v1::Report& report, const v1::CaseReport& case_report) {
  std::set<std::string> blamed;
  for (const v1::Finding& finding : report.findings()) {
    if (std::ranges::count(finding.cases(), case_report.name()) > 0)
      blamed.insert(finding.devices().begin(), finding.devices().end());
  }
  std::map<std::string, int64_t> devices;
  for (const v1::Cell& cell : case_report.cells()) {
    for (const v1::Side& side : cell.sides())
      devices[ShownDigest(side)] += CountUnblamed(side, blamed);
  }
  return {{case_report.known_answer(), case_report.baseline()}, devices};
}

Values CellValues(const v1::Cell& cell, const CaseFilter& filter, Lettering& letters) {
  std::multimap<int, const v1::Side*, std::greater<>> largest_first;
  for (const v1::Side& side : cell.sides()) {
    if (filter.Admits(side)) largest_first.emplace(side.devices_size(), &side);
  }
  Values sides = Values::array();
  for (const auto& [count, side] : largest_first | std::views::take(kMostSidesInACell)) {
    Values& values = sides.emplace_back(letters.Of(ShownDigest(*side)));
    // Where a cell is split, the devices of a side of one or two are named.
    const bool is_named = cell.sides_size() > 1 && count <= 2 && filter.device.empty();
    values["who"] = is_named ? NamesValues(side->devices(), 2) : Values();
    values["count"] = count;
  }
  return {{"sides", sides},
          {"more_sides", std::max<int64_t>(std::ssize(largest_first) - kMostSidesInACell, 0)},
          {"time", TimingText(cell)}};
}

}  // namespace

Values MatrixValues(const v1::Report& report, const std::vector<const v1::CaseReport*>& cases,
                    const CaseFilter& filter) {
  std::vector<int> columns;
  for (int column = 0; column < report.architectures_size(); ++column) {
    const auto shows = [&](const v1::CaseReport* it) { return filter.Admits(it->cells(column)); };
    if (std::ranges::any_of(cases, shows)) columns.push_back(column);
  }
  const CaseBlame blame(report);
  const auto row = [&](const v1::CaseReport* case_report) {
    Lettering letters = LettersOf(report, *case_report);
    const auto cell = [&](int i) { return CellValues(case_report->cells(i), filter, letters); };
    return Values{{"name", case_report->name()},
                  {"case_id", Hex(case_report->id())},
                  {"verdict", Word(case_report->verdict())},
                  {"culprits", blame.Culprits(*case_report).size()},
                  {"is_known", !case_report->known_answer().empty()},
                  {"is_approved", !case_report->baseline().empty()},
                  {"by_group", !case_report->groups().empty()},
                  {"cells", ListValues(columns, cell)}};
  };
  return {{"columns", ListValues(columns, [&](int i) { return report.architectures(i); })},
          {"roster_size", report.coverage().roster_size()},
          {"rows", ListValues(cases, row)},
          {"device_in_url", DeviceInUrl(filter.device)}};
}

}  // namespace reprofarm
