// Two runs side by side.
#include <algorithm>
#include <ranges>

#include "base/format/quantities.h"
#include "dashboard/lookups.h"
#include "dashboard/pages/pages.h"
#include "dashboard/pages/values.h"
#include "proto/enum_words.h"
#include "report/gaps.h"
#include "report/report_text.h"

namespace reprofarm {
namespace {

constexpr int kMostRows = 100;
constexpr int kMostRatios = 12;

Values MovedValues(const v1::MovedDigest& moved) {
  Lettering letters;
  const auto letter = [&](const std::string& digest) { return letters.Of(digest); };
  Values values = {{"case", moved.case_()},
                   {"variation", moved.variation()},
                   {"who", NamesValues(moved.devices(), 4)}};
  values["before"] = ListValues(moved.before(), letter);
  values["after"] = ListValues(moved.after(), letter);
  return values;
}

// A table of the timings that changed most, either way.
Values RatioValues(const std::string& of,
                   const google::protobuf::RepeatedPtrField<v1::TimingRatio>& ratios) {
  if (ratios.empty()) return nullptr;
  std::vector<v1::TimingRatio> sorted(ratios.begin(), ratios.end());
  std::ranges::sort(sorted, std::greater(),
                    [](const v1::TimingRatio& it) { return std::max(it.ratio(), 1 / it.ratio()); });
  std::vector<std::vector<std::string>> rows = {{of, "Time"}};
  for (const v1::TimingRatio& it : sorted | std::views::take(kMostRatios))
    rows.push_back({it.name(), Fixed(it.ratio(), 2) + "×"});
  return TableValues(rows);
}

}  // namespace

std::string RenderComparison(const Request& request) {
  const v1::Comparison it = LookUpComparison(request);
  const auto first = std::views::take(kMostRows);
  const std::vector<SharedGap> missing = GroupByReason(it.missing());
  const int64_t longest =
      std::max<int64_t>({it.changes_size(), it.moved_size(), std::ssize(missing)});
  return FillPage(
      "comparison",
      {.title = Cat("Runs ", it.first_run(), " and ", it.second_run()),
       .section = "runs",
       .refresh_seconds = 0},
      {{"status", Word(it.verdict())},
       {"first_run", it.first_run()},
       {"second_run", it.second_run()},
       {"summary", Cat("They have ", Count(it.compared(), "result"), " in common. ",
                       Count(it.moved_size(), "digest"), " moved.",
                       it.second_fails() ? Cat(" Run ", it.second_run(), " fails.") : "")},
       {"shortfalls", it.shortfalls()},
       {"changes", ListValues(it.changes() | first, ChangeValues)},
       {"moved", ListValues(it.moved() | first, MovedValues)},
       {"missing", ListValues(missing | first, [](const SharedGap& gap) { return GapText(gap); })},
       {"is_cut", longest > kMostRows},
       {"by_device", RatioValues("Device", it.device_timings())},
       {"by_case", RatioValues("Case", it.case_timings())}});
}

}  // namespace reprofarm
