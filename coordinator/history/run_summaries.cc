#include "coordinator/history/run_summaries.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "coordinator/verdict/device_results.h"
#include "proto/cases/case.h"
#include "proto/environment.h"

namespace reprofarm {
namespace {

v1::CaseRun SummarizeCase(const v1::Run& run, const v1::CaseReport& case_report,
                          const std::map<std::string, std::set<std::string>>& drivers) {
  constexpr int kMostDigests = 8;
  v1::CaseRun summary;
  summary.set_run(run.id());
  *summary.mutable_submitted() = run.submitted();
  summary.set_case_(case_report.name());
  summary.set_verdict(case_report.verdict());
  summary.set_by_group(!case_report.groups().empty());
  for (const Digest& digest :
       {case_report.known_answer(), case_report.baseline(), case_report.approvable()}) {
    if (summary.expected().empty()) summary.set_expected(digest);
  }
  for (const v1::Cell& cell : case_report.cells()) {
    if (cell.sides().empty()) continue;
    v1::CellSummary& brief = *summary.add_cells();
    brief.set_architecture(cell.architecture());
    if (cell.has_timing()) *brief.mutable_timing() = cell.timing();
    if (const auto found = drivers.find(cell.architecture()); found != drivers.end())
      brief.mutable_drivers()->Add(found->second.begin(), found->second.end());
    std::multimap<int, const v1::Side*, std::greater<>> commonest_first;
    for (const v1::Side& side : cell.sides()) commonest_first.emplace(side.devices_size(), &side);
    for (const auto& [devices, side] : commonest_first | std::views::take(kMostDigests)) {
      v1::DigestShare& share = *brief.add_digests();
      share.set_digest(side->digest());
      share.set_devices(devices);
      share.set_failed_self_check(side->failed_self_check());
    }
  }
  return summary;
}

const v1::Timing* FirstTiming(const std::vector<Attempt>& attempts) {
  const auto found = std::ranges::find_if(attempts, [](const Attempt& it) {
    return it.variation == 0 && it.outcome.timing().median_microseconds() > 0;
  });
  return found == attempts.end() ? nullptr : &found->outcome.timing();
}

// The report of each case of the suite, or null for one that no device had the hardware for.
std::vector<const v1::CaseReport*> InSuitesOrder(const v1::Suite& suite, const v1::Report& report) {
  std::vector<const v1::CaseReport*> case_reports;
  case_reports.reserve(suite.cases_size());
  for (auto next = report.cases().begin(); const v1::SuiteCase& it : suite.cases()) {
    const bool is_reported = next != report.cases().end() && next->id() == CaseId(it.spec());
    case_reports.push_back(is_reported ? &*next++ : nullptr);
  }
  return case_reports;
}

v1::DeviceRun SummarizeDevice(const RosterDevice& witness, const Evidence& evidence,
                              const v1::Report& report,
                              const std::vector<const v1::CaseReport*>& case_reports) {
  const auto column =
      static_cast<int>(std::ranges::find(report.architectures(), witness.architecture) -
                       report.architectures().begin());
  v1::DeviceRun summary;
  double log_ratios = 0;
  int timings = 0;
  std::optional<int64_t> environment;
  for (int index = 0; index < std::ssize(witness.cases); ++index) {
    const CaseWork& work = witness.cases[index];
    if (work.assigned) summary.set_expected(summary.expected() + 1);
    if (work.attempts.empty() || work.carried_from != 0) continue;
    environment = work.attempts.back().environment;
    const auto is_whole = [](const Attempt& it) {
      return CompletesTask(it.outcome) && !it.is_rerun;
    };
    if (std::ranges::count_if(work.attempts, is_whole) >=
        evidence.suite.cases(index).variations_size())
      summary.set_ran(summary.ran() + 1);
    const v1::Timing* timing = FirstTiming(work.attempts);
    const double peers = case_reports[index]->cells(column).timing().median_microseconds();
    if (timing == nullptr || peers <= 0) continue;
    log_ratios += std::log(timing->median_microseconds() / peers);
    ++timings;
  }
  if (timings > 0) summary.set_relative_time(std::exp(log_ratios / timings));
  if (environment) *summary.mutable_environment() = evidence.environments.at(*environment);
  return summary;
}

template <typename Entry>
void AddChanges(const std::optional<v1::Environment>& before, Entry& entry) {
  if (!before || !entry.has_environment()) return;
  for (v1::EnvironmentChange& change : ChangesBetween(*before, entry.environment()))
    *entry.add_changes() = std::move(change);
}

void AddResults(const std::vector<Attempt>& attempts, v1::DeviceCaseRun& entry) {
  std::map<Digest, int64_t> counts;
  for (const Attempt& attempt : attempts) {
    for (const v1::DigestCount& it : attempt.outcome.digests()) counts[it.digest()] += it.count();
    if (attempt.outcome.has_problem()) entry.set_problem(attempt.outcome.problem().reason());
    entry.set_failed_self_checks(entry.failed_self_checks() +
                                 attempt.outcome.self_checks().failures());
  }
  for (const auto& [digest, count] : counts) {
    v1::DigestCount& merged = *entry.add_digests();
    merged.set_digest(digest);
    merged.set_count(count);
  }
  if (const v1::Timing* timing = FirstTiming(attempts)) *entry.mutable_timing() = *timing;
}

}  // namespace

void WriteHistory(Store& store, const v1::Run& run, const Evidence& evidence,
                  const v1::Report& report) {
  std::map<std::string, std::set<std::string>> drivers;
  std::map<std::string, std::vector<std::string>> findings_of;
  for (const v1::Finding& finding : report.findings()) {
    for (const std::string& device : finding.devices()) findings_of[device].push_back(finding.id());
  }
  const std::vector<const v1::CaseReport*> case_reports = InSuitesOrder(evidence.suite, report);
  std::map<std::string, const v1::Reach*> reach_of;
  for (const v1::Reach& it : report.coverage().reach()) reach_of[it.device()] = &it;
  for (const RosterDevice& witness : evidence.witnesses) {
    v1::DeviceRun summary = SummarizeDevice(witness, evidence, report, case_reports);
    if (const v1::Reach* reach = reach_of[witness.name]) *summary.mutable_reach() = *reach;
    summary.set_run(run.id());
    summary.set_suite(run.suite());
    *summary.mutable_submitted() = run.submitted();
    for (const std::string& id : findings_of[witness.name]) summary.add_findings(id);
    if (const std::string driver = SettingOf(summary.environment().settings(), "driver");
        !driver.empty())
      drivers[witness.architecture].insert(driver);
    store.history().SaveDeviceRun(witness.device, std::move(summary));
  }
  for (const v1::CaseReport& case_report : report.cases())
    store.history().SaveCaseRun(case_report.id(), SummarizeCase(run, case_report, drivers));
}

std::vector<v1::DeviceRun> DeviceHistory(Store& store, int64_t device, RunRange range) {
  std::vector<v1::DeviceRun> runs = store.history().DeviceRuns(device, range);
  for (v1::DeviceRun& run : runs)
    AddChanges(store.history().EnvironmentBefore(device, run.run()), run);
  return runs;
}

// One more run is read than is wanted, to find what changed in the oldest.
std::vector<v1::DeviceCaseRun> DeviceCaseHistory(Store& store, int64_t device,
                                                 const Digest& case_id, RunRange range) {
  constexpr int64_t kMostRunsSearched = 2000;
  std::vector<v1::DeviceCaseRun> runs;
  for (v1::CaseRun& all : store.history().CaseRuns(case_id, {range.before, kMostRunsSearched})) {
    std::vector<Attempt> attempts;
    for (auto& [index, attempt] : store.results().AttemptsOf(all.run(), device, case_id))
      attempts.push_back(std::move(attempt));
    if (attempts.empty()) continue;
    const v1::Environment environment =
        store.results().LoadEnvironment(attempts.back().environment);
    if (!runs.empty()) AddChanges(environment, runs.back());
    if (std::ssize(runs) == range.limit) break;
    v1::DeviceCaseRun& entry = runs.emplace_back();
    *entry.mutable_all() = std::move(all);
    *entry.mutable_environment() = environment;
    AddResults(attempts, entry);
  }
  return runs;
}

std::vector<v1::EnvironmentChange> ChangesAtFirstSight(Store& store, const v1::Finding& finding) {
  std::set<std::string> names(finding.devices().begin(), finding.devices().end());
  for (const v1::Side& side : finding.sides()) {
    if (finding.devices().empty()) names.insert(side.devices().begin(), side.devices().end());
  }
  std::map<std::tuple<std::string, std::string, std::string>, v1::EnvironmentChange> merged;
  for (const std::string& name : names) {
    const std::optional<StoredDevice> device = store.devices().FindDevice(name);
    if (!device) continue;
    for (const v1::DeviceRun& run :
         DeviceHistory(store, device->id, {finding.first_run() + 1, 1})) {
      if (run.run() != finding.first_run()) continue;
      for (const v1::EnvironmentChange& it : run.changes()) {
        merged.try_emplace({it.setting(), it.before(), it.after()}, it)
            .first->second.add_devices(name);
      }
    }
  }
  const auto changes = merged | std::views::values;
  return {changes.begin(), changes.end()};
}

}  // namespace reprofarm
