#include "proto/report_text.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/text.h"
#include "proto/json.h"

namespace reprofarm {

std::string StatusWord(v1::RunState state, v1::Verdict verdict) {
  return state == v1::RUN_STATE_FINISHED || verdict == v1::VERDICT_FAIL ? Word(verdict)
                                                                        : Word(state);
}

std::string CoverageText(const v1::Report& report) {
  std::set<std::string> devices;
  for (const v1::CaseReport& case_report : report.cases()) {
    for (const v1::Cell& cell : case_report.cells()) {
      for (const v1::Side& side : cell.sides())
        devices.insert(side.devices().begin(), side.devices().end());
    }
  }
  return Cat(std::ranges::count(report.cases(), v1::VERDICT_PASS, &v1::CaseReport::verdict), " of ",
             Count(report.cases_size(), "case"), " matched, in ",
             Count(report.coverage().executions(), "checked execution"), " on ",
             Count(std::ssize(devices), "device"), '.');
}

std::string GapText(const v1::Gap& gap) {
  return Cat(gap.device(), ": ", gap.reason(), " (", Count(gap.cases_size(), "case"), ": ",
             ListSome(gap.cases(), 2), ')');
}

std::string DigestText(const v1::Side& side) {
  return side.digest().empty() ? "non-finite" : ShortHex(side.digest());
}

std::string TimingText(const v1::Cell& cell) {
  return cell.has_timing() ? FormatMicroseconds(cell.timing().median_microseconds()) : "";
}

std::string PairsText(const google::protobuf::Map<std::string, std::string>& pairs) {
  std::set<std::string> sorted;
  for (const auto& [key, value] : pairs) sorted.insert(Cat(key, '=', value));
  return Join(sorted, ", ");
}

}  // namespace reprofarm
