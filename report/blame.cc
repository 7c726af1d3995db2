#include "report/blame.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace reprofarm {
namespace {

// What is said of one device and of several, the gravest first.
using Charge = std::pair<const char*, const char*>;
constexpr std::array<Charge, 5> kCharges = {{{"is wrong", "are wrong"},
                                             {"has the wrong inputs", "have the wrong inputs"},
                                             {"fails its tasks", "fail their tasks"},
                                             {"differs in a command", "differ in a command"},
                                             {"is slow", "are slow"}}};

// A user's program may be at fault itself, so it never makes a device "wrong".
size_t ChargeOf(const v1::Finding& finding) {
  if (finding.kind() == v1::FINDING_KIND_INPUT_MISMATCH) return 1;
  if (finding.kind() == v1::FINDING_KIND_DEVICE_ERROR) return 2;
  if (finding.kind() == v1::FINDING_KIND_SLOW_DEVICE) return 4;
  return finding.command().empty() ? 0 : 3;
}

}  // namespace

std::vector<std::string> BlameHeadlines(const FindingField& findings, int64_t devices) {
  std::map<size_t, std::set<std::string>> charged;
  for (const v1::Finding& finding : findings) {
    if (!finding.fails()) continue;
    charged[ChargeOf(finding)].insert(finding.devices().begin(), finding.devices().end());
  }
  std::vector<std::string> headlines;
  std::set<std::string> named;
  for (auto& [charge, names] : charged) {
    std::erase_if(names, [&](const std::string& name) { return !named.insert(name).second; });
    if (names.empty()) continue;
    const auto& [one, several] = kCharges.at(charge);
    const int64_t of = std::max(devices, std::ssize(names));
    headlines.push_back(Cat(of == 1 ? "The only device" : Cat(names.size(), " of ", of, " devices"),
                            ' ', names.size() == 1 ? one : several, ": ", ListSome(names, 3)));
  }
  return headlines;
}

CaseBlame::CaseBlame(const v1::Report& report) {
  for (const v1::Finding& finding : report.findings()) {
    if (!finding.fails()) continue;
    for (const std::string& name : finding.cases()) failing_[name].push_back(&finding);
  }
}

std::set<std::string> CaseBlame::Culprits(const v1::CaseReport& case_report) const {
  const auto findings = failing_.find(case_report.name());
  if (case_report.verdict() != v1::VERDICT_FAIL || findings == failing_.end()) return {};
  std::set<std::string> blamed;
  for (const v1::Finding* finding : findings->second) {
    if (finding->devices().empty()) return {};
    blamed.insert(finding->devices().begin(), finding->devices().end());
  }
  // The others of each set of results that must agree: a group, or else the whole case.
  struct Others {
    std::set<std::string_view> digests;
    int64_t devices = 0;
  };
  const auto add = [&](const auto& sides, Others& others) {
    for (const v1::Side& side : sides) {
      const int64_t count = std::ranges::count_if(
          side.devices(), [&](const std::string& it) { return !blamed.contains(it); });
      if (count > 0) others.digests.insert(side.digest());
      others.devices += count;
    }
  };
  std::vector<Others> sets;
  for (const v1::Group& group : case_report.groups()) add(group.sides(), sets.emplace_back());
  if (sets.empty()) {
    Others& all = sets.emplace_back();
    for (const v1::Cell& cell : case_report.cells()) add(cell.sides(), all);
  }
  const bool agree = std::ranges::all_of(
      sets, [](const Others& it) { return it.digests.size() <= 1 && !it.digests.contains(""); });
  const bool are_several =
      std::ranges::any_of(sets, [](const Others& it) { return it.devices > 1; });
  return agree && are_several ? blamed : std::set<std::string>();
}

}  // namespace reprofarm
