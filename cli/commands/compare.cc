#include <algorithm>

#include "base/error.h"
#include "base/format/printable.h"
#include "base/format/quantities.h"
#include "cli/client/farm_command.h"
#include "cli/commands/commands.h"
#include "report/gaps.h"
#include "report/report_text.h"
#include "report/table.h"

namespace reprofarm {
namespace {

using Table = std::vector<std::vector<std::string>>;

// The terminal shows this many rows of each table; --json has them all.
constexpr int64_t kMostRows = 20;

// Formats a titled table, or returns an empty text if the table has only its heading row.
std::string Section(std::string_view title, Table table) {
  const int64_t more = std::ssize(table) - 1 - kMostRows;
  if (table.size() == 1) return "";
  if (more > 0) table.resize(kMostRows + 1);
  return Cat(title, ":\n", FormatTable(table),
             more > 0 ? Cat("... and ", more, " more; see --json\n") : "", '\n');
}

std::string DigestsText(const google::protobuf::RepeatedPtrField<std::string>& digests) {
  std::vector<std::string> texts;
  for (const std::string& digest : digests) texts.push_back(DigestText(digest));
  return ListSome(texts, 2);
}

// Makes a table of timing ratios, the slowest first.
Table RatioTable(const std::string& of,
                 const google::protobuf::RepeatedPtrField<v1::TimingRatio>& ratios) {
  std::vector<v1::TimingRatio> sorted(ratios.begin(), ratios.end());
  std::ranges::sort(sorted, std::greater(), &v1::TimingRatio::ratio);
  Table table = {{of, "time", "timings"}};
  for (const v1::TimingRatio& ratio : sorted) {
    table.push_back({ratio.name(), Fixed(ratio.ratio(), 2) + "×", Cat(ratio.timings())});
  }
  return table;
}

std::string FormatComparison(const v1::Comparison& comparison) {
  Table changes = {{"setting", "before", "after", "devices"}};
  for (const v1::EnvironmentChange& it : comparison.changes()) {
    changes.push_back({it.setting(), it.before(), it.after(), ListSome(it.devices(), 3)});
  }
  Table moved = {{"case", "variation", "before", "after", "devices"}};
  for (const v1::MovedDigest& it : comparison.moved()) {
    moved.push_back({it.case_(), it.variation(), DigestsText(it.before()), DigestsText(it.after()),
                     ListSome(it.devices(), 3)});
  }
  Table missing = {{"devices"}};
  for (const SharedGap& gap : GroupByReason(comparison.missing()))
    missing.push_back({GapText(gap)});
  std::string text =
      Cat(Section("Changes in the environment", changes), Section("Digests that moved", moved),
          Section("The second run's time over the first's",
                  RatioTable("device", comparison.device_timings())),
          Section("The same by case", RatioTable("case", comparison.case_timings())),
          Section("Missing from one of the runs", missing));
  for (const std::string& shortfall : comparison.shortfalls())
    text += Cat("Too little evidence: ", Printable(shortfall), '\n');
  return Cat(text, VerdictHeading(comparison.verdict()), ": runs ", comparison.first_run(), " and ",
             comparison.second_run(), " have ", Count(comparison.compared(), "result"),
             " in common. ", Count(comparison.moved_size(), "digest"), " moved.",
             comparison.second_fails() ? Cat(" Run ", comparison.second_run(), " fails.") : "",
             '\n');
}

class CompareCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "compare",
            .summary =
                "Show what changed between two runs; exit 1 if a digest moved or the second fails",
            .example = "reprofarm compare 12 13 --credentials farm/viewer.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    flags.Integer("BEFORE", "The earlier run's number", first_, 1, INT64_MAX).Required();
    flags.Integer("AFTER", "The later run's number", second_, 1, INT64_MAX).Required();
  }

  ExitCode Call(FarmClient& client) override {
    if (first_ == second_) throw BadInput("a run always equals itself; name two runs");
    v1::CompareRequest request;
    request.set_first_run(first_);
    request.set_second_run(second_);
    const v1::Comparison comparison = client.CompareRuns(request);
    Print(comparison, FormatComparison);
    return ExitCodeOf(comparison.verdict());
  }

 private:
  int64_t first_ = 0;
  int64_t second_ = 0;
};

}  // namespace

std::unique_ptr<Command> MakeCompareCommand() { return std::make_unique<CompareCommand>(); }

}  // namespace reprofarm
