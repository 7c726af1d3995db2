#include "report/gaps.h"

#include <map>
#include <set>

#include "base/text.h"

namespace reprofarm {

std::vector<std::pair<GapKind, const GapList*>> GapsByKind(const v1::Coverage& coverage) {
  return {{{"missing", "Missing"}, &coverage.missing()},
          {{"open_faults", "Open faults"}, &coverage.open_faults()},
          {{"left_out", "Left out"}, &coverage.left_out()},
          {{"unwitnessed", "Not checked"}, &coverage.unwitnessed()},
          {{"limited", "Limited"}, &coverage.limited()},
          {{"recent", "Carried over"}, &coverage.recent()},
          {{"retried", "Retried"}, &coverage.retried()},
          {{"not_expected", "Not expected"}, &coverage.not_expected()}};
}

std::vector<SharedGap> GroupByReason(const GapList& gaps) {
  struct Listed {
    size_t index = 0;
    std::set<std::string_view> cases;
  };
  std::map<std::string_view, Listed> by_reason;
  std::vector<SharedGap> shared;
  for (const v1::Gap& gap : gaps) {
    const auto [entry, is_new] =
        by_reason.try_emplace(gap.reason(), Listed{.index = shared.size()});
    if (is_new)
      shared.push_back({.reason = gap.reason(), .log = {gap.log().begin(), gap.log().end()}});
    SharedGap& group = shared[entry->second.index];
    *group.devices.Add() = gap.device();
    for (const std::string& name : gap.cases()) {
      if (entry->second.cases.insert(name).second) group.cases.push_back(name);
    }
  }
  return shared;
}

std::string GapCasesText(const SharedGap& gap) {
  if (gap.cases.empty()) return "";
  return Cat(Count(std::ssize(gap.cases), "case"), ": ", ListSome(gap.cases, 2));
}

std::string GapText(const SharedGap& gap, int64_t most_names) {
  return Cat(ListSome(gap.devices, most_names), ": ", gap.reason,
             gap.cases.empty() ? "" : Cat(" (", GapCasesText(gap), ')'));
}

}  // namespace reprofarm
