#include "dashboard/metrics.h"

#include <absl/strings/str_replace.h>

#include <map>

#include "base/format/printable.h"
#include "base/format/quantities.h"
#include "base/text.h"
#include "base/version.h"
#include "coordinator/history/overview.h"
#include "coordinator/server/reader.h"
#include "proto/enum_words.h"

namespace reprofarm {
namespace {

using Labels = std::map<std::string, std::string>;

// Values with the same labels are summed, so that no series appears twice.
class Exposition {
 public:
  void Add(const std::string& name, std::string_view help, const Labels& labels, double value) {
    std::vector<std::string> pairs;
    for (const auto& [key, text] : labels) {
      const std::string escaped =
          absl::StrReplaceAll(Printable(text), {{"\\", "\\\\"}, {"\"", "\\\""}});
      pairs.push_back(Cat(key, "=\"", escaped, '"'));
    }
    Family& family = families_["reprofarm_" + name];
    family.help = help;
    family.series[pairs.empty() ? "" : Cat('{', Join(pairs, ","), '}')] += value;
  }

  void Count(const std::string& name, std::string_view help, const Labels& labels, int64_t value) {
    Add(name, help, labels, static_cast<double>(value));
  }

  std::string Text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      text += Cat("# HELP ", name, ' ', family.help, "\n# TYPE ", name,
                  name.ends_with("_total") ? " counter\n" : " gauge\n");
      for (const auto& [labels, value] : family.series) {
        const bool is_whole = value == static_cast<double>(static_cast<int64_t>(value));
        text += Cat(name, labels, ' ', Fixed(value, is_whole ? 0 : 9), '\n');
      }
    }
    return text;
  }

 private:
  struct Family {
    std::string_view help;
    std::map<std::string, double> series;
  };
  std::map<std::string, Family> families_;
};

void AddSuite(const v1::SuiteStatus& suite, Exposition& out) {
  const Labels labels = {{"suite", suite.name()}};
  out.Count("suite_overdue", "1 if the suite has missed a run that was due.", labels,
            suite.is_overdue() ? 1 : 0);
  if (!suite.has_latest()) return;
  const v1::Run& run = suite.latest();
  for (const v1::Verdict verdict : {v1::VERDICT_PASS, v1::VERDICT_FAIL, v1::VERDICT_INCOMPLETE}) {
    out.Count("suite_verdict", "1 for the verdict of the suite's latest run, and 0 for the others.",
              {{"suite", suite.name()}, {"verdict", Word(verdict)}},
              run.verdict() == verdict ? 1 : 0);
  }
  out.Count("suite_last_result_timestamp_seconds", "When the suite's latest run ended.", labels,
            run.finished().seconds());
  if (run.every_ms() > 0) {
    out.Add("suite_period_seconds", "How often the suite is due.", labels,
            static_cast<double>(run.every_ms()) / 1000);
  }
  const v1::Totals& totals = run.totals();
  out.Add("suite_coverage_ratio", "The share of the expected results that its latest run had.",
          labels,
          static_cast<double>(totals.ran() + totals.carried_over()) /
              static_cast<double>(std::max<int64_t>(totals.expected(), 1)));
}

void AddFindings(const v1::Overview& overview, Exposition& out) {
  constexpr std::string_view kHelp = "Open findings, by kind and by whether they fail runs.";
  for (int kind = v1::FindingKind_MIN + 1; kind <= v1::FindingKind_MAX; ++kind) {
    const std::string word = Word(static_cast<v1::FindingKind>(kind));
    for (const char* fails : {"true", "false"})
      out.Count("open_findings", kHelp, {{"kind", word}, {"fails", fails}}, 0);
  }
  for (const v1::Finding& finding : overview.findings()) {
    Labels labels = {{"kind", Word(finding.kind())}, {"fails", finding.fails() ? "true" : "false"}};
    out.Count("open_findings", kHelp, labels, 1);
    for (const std::string& device : finding.devices()) {
      labels["device"] = device;
      out.Count("device_findings", "The open findings that blame a device.", labels, 1);
    }
  }
}

void AddFleet(const v1::FleetGroup& group, Exposition& out) {
  const Labels labels = {
      {"architecture", group.architecture()}, {"model", group.model()}, {"driver", group.driver()}};
  out.Count("devices", "Devices that are not retired.", labels, group.devices());
  out.Count("devices_connected", "Devices whose agent is connected.", labels, group.connected());
  out.Count("devices_out_of_service", "Devices that are drained or quarantined.", labels,
            group.out_of_service());
  out.Count("devices_expired", "Devices in service that have been away too long to be on rosters.",
            labels, group.expired());
}

}  // namespace

std::string RenderMetrics(FarmReader& reader, bool is_healthy) {
  return reader.Ask([&](Store& store) {
    Exposition out;
    const v1::Overview overview = BuildOverview(store, WallClock());
    for (const v1::SuiteStatus& suite : overview.suites()) {
      if (!suite.is_dormant()) AddSuite(suite, out);
    }
    AddFindings(overview, out);
    for (const v1::FleetGroup& group : overview.fleet()) AddFleet(group, out);
    out.Count("build_info", "Always 1.", {{"version", BuildVersion()}}, 1);
    out.Count("healthy", "1 if results can be committed.", {}, is_healthy ? 1 : 0);
    out.Count("runs_in_progress", "Runs that have not ended.", {},
              std::ssize(store.runs().OpenRunIds()));
    out.Count("tasks_done_total", "Tasks that were finished.", {}, store.runs().CountTasksDone());
    out.Count("webhook_backlog", "Messages that webhooks have yet to take.", {},
              store.events().CountUndelivered());
    out.Count("database_bytes", "The size of the database.", {}, store.Bytes());
    return out.Text();
  });
}

}  // namespace reprofarm
