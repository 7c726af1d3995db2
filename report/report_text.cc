#include "report/report_text.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "base/format/hex.h"
#include "base/format/quantities.h"
#include "base/text.h"
#include "proto/cases/case.h"
#include "proto/enum_words.h"
#include "proto/environment.h"
#include "report/blame.h"
#include "report/gaps.h"
#include "report/sentences/hardware.h"

namespace reprofarm {
namespace {

constexpr int kMostPlatforms = 8;
constexpr int kMostDigestsInALine = 6;
// Rows that differ and rows that do not each have this limit, so that neither crowds the other out.
constexpr int kMostDriftRows = 40;

int64_t CountCheckedDevices(const v1::Report& report) {
  std::unordered_set<std::string_view> devices;
  const auto add = [&](const auto& sides) {
    for (const v1::Side& side : sides) devices.insert(side.devices().begin(), side.devices().end());
  };
  for (const v1::CaseReport& case_report : report.cases()) {
    for (const v1::Group& group : case_report.groups()) {
      if (group.witnessed()) add(group.sides());
    }
    if (!case_report.groups().empty()) continue;
    for (const v1::Cell& cell : case_report.cells()) add(cell.sides());
  }
  return std::ssize(devices);
}

std::string NamesText(std::string_view lead, const GapList& gaps) {
  std::set<std::string> names;
  for (const v1::Gap& gap : gaps) names.insert(gap.device());
  return names.empty() ? "" : Cat(lead, ListSome(names), '.');
}

// Describes the GPU whose screens and sweep covered the least of it.
std::string LeastReachText(const v1::Report& report) {
  std::unordered_set<std::string_view> gpus;
  for (const v1::Device& it : report.devices()) {
    if (IsGpu(it.architecture())) gpus.insert(it.name());
  }
  const auto shares = [](const v1::Reach& it) {
    const auto share = [](int64_t part, int64_t whole) {
      return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
    };
    return std::pair(share(it.screens().sms_reached(), it.screens().sms()),
                     share(it.sweep().swept_bytes(), it.sweep().memory_bytes()));
  };
  const v1::Reach* least = nullptr;
  for (const v1::Reach& it : report.coverage().reach()) {
    if (gpus.contains(it.device()) && (least == nullptr || shares(it) < shares(*least)))
      least = &it;
  }
  if (least == nullptr) return "";
  return Cat(gpus.size() == 1 ? " Reached on " : " The least was reached on ", least->device(),
             ": ", sentences::ReachText(*least), '.');
}

bool Differs(const v1::Drift& drift) {
  return !drift.why_no_detail().empty() || drift.tokens().prompts() + drift.logits().prompts() > 0;
}

// A share is shown as 0% or 100% only if it is exactly that.
std::string ShareText(int64_t part, int64_t whole) {
  int64_t percent = part == 0 ? 0 : 100;
  if (part > 0 && part < whole) {
    percent = std::clamp<int64_t>(((100 * part) + (whole / 2)) / whole, 1, 99);
  }
  return Cat(part, " (", percent, "%)");
}

std::vector<std::string> DriftRow(const v1::Drift& drift) {
  const std::string compared = drift.across() == v1::DRIFT_AXIS_VARIATIONS
                                   ? Cat(Count(drift.compared_size(), "variation"), " on ")
                                   : Cat(ListSome(drift.compared(), 2), " at ");
  std::vector<std::string> row = {drift.case_(), compared + drift.within(), Cat(drift.prompts())};
  for (const v1::Difference* difference : {&drift.tokens(), &drift.logits()}) {
    if (!drift.why_no_detail().empty()) {
      row.insert(row.end(), {"unknown", "?"});
      continue;
    }
    row.push_back(ShareText(difference->prompts(), drift.prompts()));
    row.push_back(difference->prompts() == 0 ? "-" : Cat(difference->first_step()));
  }
  return row;
}

}  // namespace

std::string StatusWord(v1::RunState state, v1::Verdict verdict) {
  return state == v1::RUN_STATE_FINISHED || verdict == v1::VERDICT_FAIL ? Word(verdict)
                                                                        : Word(state);
}

std::string VerdictHeading(v1::Verdict verdict) {
  if (verdict == v1::VERDICT_PASS) return "PASS";
  return verdict == v1::VERDICT_FAIL ? "FAIL" : "INCOMPLETE";
}

std::string TroubleText(const v1::Conditions& conditions) {
  std::vector<std::string> parts;
  if (conditions.corrected_errors() + conditions.uncorrected_errors() > 0) {
    parts.push_back(Cat(conditions.corrected_errors(), " corrected and ",
                        conditions.uncorrected_errors(), " uncorrected ECC errors"));
  }
  v1::Conditions others = conditions;
  others.clear_uncorrected_errors();
  std::ranges::move(sentences::ReportedFaults(others), std::back_inserter(parts));
  if (!conditions.program_xids().empty())
    parts.push_back(
        Cat("Xid ", Join(conditions.program_xids(), ", "), ", which a program can cause"));
  if (!conditions.throttle_reasons().empty()) {
    parts.push_back(Cat("throttled by ", Join(conditions.throttle_reasons(), ", ")));
  }
  if (conditions.shared()) parts.emplace_back("shared with other work");
  return Join(parts, "; ");
}

std::string CoverageText(const v1::Report& report) {
  const bool has_excuses = std::ranges::any_of(report.findings(), [](const v1::Finding& finding) {
    return !finding.fails() && finding.kind() != v1::FINDING_KIND_SLOW_DEVICE;
  });
  const int64_t self_checks = report.coverage().self_checks();
  const int64_t carried = report.coverage().carried_over();
  std::set<std::string> alone;
  for (const v1::Gap& gap : report.coverage().unwitnessed()) alone.insert(gap.device());
  std::string headline;
  for (const std::string& it : BlameHeadlines(report.findings(), report.coverage().roster_size()))
    headline += Cat(it, ". ");
  const CaseBlame blame(report);
  const int64_t on_others = std::ranges::count_if(
      report.cases(), [&](const v1::CaseReport& it) { return !blame.Culprits(it).empty(); });
  const int64_t passed =
      std::ranges::count(report.cases(), v1::VERDICT_PASS, &v1::CaseReport::verdict);
  return Cat(headline, on_others > 0 ? "On the others, " : "", passed + on_others, " of ",
             Count(report.cases_size(), "case"), " matched", has_excuses ? " or were excused" : "",
             on_others > 0 ? ". The run had " : ", in ",
             Count(report.coverage().executions(), "checked execution"), " on ",
             Count(CountCheckedDevices(report), "device"), '.',
             self_checks == 0 ? "" : Cat(" Devices made ", Count(self_checks, "self-check"), '.'),
             carried == 0 ? ""
                          : Cat(" Earlier runs gave ", carried, " of the ",
                                report.coverage().expected(), " results expected."),
             alone.empty() ? ""
                           : Cat(" Results on ", Count(std::ssize(alone), "device"),
                                 " had no second witness, and were not checked."),
             LeastReachText(report),
             NamesText(" Checked less than usual: ", report.coverage().limited()),
             NamesText(" Left out: ", report.coverage().left_out()),
             NamesText(" With an open, proved fault: ", report.coverage().open_faults()),
             report.idle_drills().empty()
                 ? ""
                 : Cat(" The drill on ", ListSome(report.idle_drills()), " hit nothing."));
}

std::vector<const v1::CaseReport*> CasesBySeverity(const v1::Report& report) {
  std::vector<const v1::CaseReport*> cases;
  for (const v1::Verdict verdict : {v1::VERDICT_FAIL, v1::VERDICT_INCOMPLETE, v1::VERDICT_PASS}) {
    for (const v1::CaseReport& it : report.cases()) {
      if (it.verdict() == verdict) cases.push_back(&it);
    }
  }
  return cases;
}

std::string DigestText(const std::string& digest) {
  if (digest.empty()) return "non-finite";
  return digest == FailedSelfCheckDigest() ? "failed self-check" : ShortHex(digest);
}

std::string TimingText(const v1::Cell& cell) {
  if (cell.timing().median_microseconds() <= 0) return "";
  const auto& marks = cell.timing().marks();
  return Cat(FormatMicroseconds(cell.timing().median_microseconds()),
             marks.empty() ? "" : Cat(" (", Join(marks, ", "), ')'));
}

std::string GroupsHeading(const v1::CaseReport& case_report) {
  return Cat(case_report.name(), " differs between groups, which fails nothing");
}

std::vector<std::string> GroupLines(const v1::CaseReport& case_report) {
  struct Platform {
    std::set<std::string> devices;
    std::vector<std::string> digests;
  };
  std::map<std::string, Platform> platforms;
  for (const v1::Group& group : case_report.groups()) {
    Platform& platform = platforms[group.platform()];
    for (const v1::Side& side : group.sides()) {
      platform.devices.insert(side.devices().begin(), side.devices().end());
      platform.digests.push_back(Cat(DigestText(side), " (", group.variation(), ')'));
    }
  }
  std::vector<std::string> lines;
  for (const auto& [name, platform] : platforms) {
    if (std::ssize(lines) == kMostPlatforms) {
      lines.push_back(Cat("and ", Count(std::ssize(platforms) - kMostPlatforms, "more platform")));
      break;
    }
    lines.push_back(Cat(ListSome(platform.devices, 3), " with ", name, ": ",
                        ListSome(platform.digests, kMostDigestsInALine)));
  }
  return lines;
}

DriftTable TabulateDrift(const v1::Report& report) {
  DriftTable table;
  table.heading = {"case",      "compared",      "prompts",  "tokens differ",
                   "from step", "logits differ", "from step"};
  const bool is_of_interest = std::ranges::any_of(report.drift(), [](const v1::Drift& drift) {
    return Differs(drift) || IsVendors(drift.arithmetic());
  });
  if (!is_of_interest) return table;
  std::map<bool, int> shown;
  std::set<std::string> notes;
  for (const v1::Drift& drift : report.drift()) {
    if (++shown[Differs(drift)] > kMostDriftRows) continue;
    table.rows.push_back(DriftRow(drift));
    if (!drift.why_no_detail().empty()) {
      notes.insert(Cat(drift.case_(), ": the digests differ, but ", drift.why_no_detail()));
    }
  }
  table.notes.assign(notes.begin(), notes.end());
  if (const int64_t left_out = report.drift_size() - std::ssize(table.rows); left_out > 0) {
    table.notes.push_back(Cat("The report's JSON has ", Count(left_out, "more row"), '.'));
  }
  return table;
}

std::string PairsText(const google::protobuf::Map<std::string, std::string>& pairs) {
  std::set<std::string> sorted;
  for (const auto& [key, value] : pairs) sorted.insert(Cat(key, '=', value));
  return Join(sorted, ", ");
}

}  // namespace reprofarm
