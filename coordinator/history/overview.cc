#include "coordinator/history/overview.h"

#include <algorithm>

#include "coordinator/notify/announcements.h"
#include "proto/environment.h"

namespace reprofarm {
namespace {

std::set<std::string> ExcusedCards(const v1::Overview& overview) {
  std::set<std::string> cards;
  for (const v1::Finding& finding : overview.findings()) {
    const bool is_waived = finding.has_waiver() && finding.fails_unless_waived();
    for (const v1::Suspect& it : finding.suspects()) {
      if (!finding.fails() && !it.has_cleared() && (is_waived || it.is_proved()))
        cards.insert(it.card());
    }
  }
  return cards;
}

void AddFleet(Store& store, v1::Overview& overview) {
  std::set<std::string> blamed;
  for (const v1::Finding& finding : overview.findings())
    blamed.insert(finding.devices().begin(), finding.devices().end());
  const std::set<std::string> excused = ExcusedCards(overview);
  std::map<std::tuple<std::string, std::string, std::string>, v1::FleetGroup> groups;
  for (const StoredDevice& device : store.devices().Devices()) {
    if (device.state == v1::DEVICE_STATE_RETIRED) continue;
    const v1::Environment& environment = device.hello.environment();
    v1::FleetGroup& group = groups[{environment.architecture(), environment.model(),
                                    SettingOf(environment.settings(), "driver")}];
    group.set_devices(group.devices() + 1);
    if (device.connected) group.set_connected(group.connected() + 1);
    if (device.state != v1::DEVICE_STATE_IN_SERVICE)
      group.set_out_of_service(group.out_of_service() + 1);
    if (blamed.contains(device.hello.name())) group.set_blamed(group.blamed() + 1);
    if (!device.hello.drill().empty()) group.set_drills(group.drills() + 1);
    if (device.is_expired) group.set_expired(group.expired() + 1);
    if (device.state == v1::DEVICE_STATE_IN_SERVICE && excused.contains(CardOf(device.hello)))
      overview.add_excused(device.hello.name());
  }
  for (const auto& [key, counts] : groups) {
    v1::FleetGroup& group = *overview.add_fleet() = counts;
    group.set_architecture(std::get<0>(key));
    group.set_model(std::get<1>(key));
    group.set_driver(std::get<2>(key));
  }
}

v1::Verdict VerdictOf(const v1::Overview& overview) {
  std::set<v1::Verdict> verdicts;
  for (const v1::SuiteStatus& suite : overview.suites()) {
    if (suite.has_latest() && !suite.is_dormant()) verdicts.insert(suite.latest().verdict());
    if (suite.is_overdue()) verdicts.insert(v1::VERDICT_INCOMPLETE);
  }
  if (verdicts.contains(v1::VERDICT_FAIL) ||
      std::ranges::any_of(overview.findings(), &v1::Finding::fails)) {
    return v1::VERDICT_FAIL;
  }
  if (!overview.excused().empty()) return v1::VERDICT_INCOMPLETE;
  return verdicts == std::set{v1::VERDICT_PASS} ? v1::VERDICT_PASS : v1::VERDICT_INCOMPLETE;
}

}  // namespace

v1::Overview BuildOverview(Store& store, Time now) {
  v1::Overview overview;
  for (v1::SuiteStatus& suite : SuiteStatuses(store, now))
    *overview.add_suites() = std::move(suite);
  for (v1::Finding& finding : store.findings().NewestFindings(/*with_closed=*/false)) {
    finding.clear_sides();
    finding.clear_explanation();
    *overview.add_findings() = std::move(finding);
  }
  AddFleet(store, overview);
  overview.set_verdict(VerdictOf(overview));
  return overview;
}

}  // namespace reprofarm
