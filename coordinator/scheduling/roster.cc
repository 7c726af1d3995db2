#include "coordinator/scheduling/roster.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "proto/cases/case.h"
#include "proto/enum_words.h"
#include "proto/labels.h"
#include "report/finding_text.h"
#include "report/json.h"

namespace reprofarm {
namespace {

// Under `within`, a --once agent that has left still has its results to give.
bool IsAround(const StoredDevice& device, const v1::Suite& suite, Duration expiry, Time now) {
  if (device.connected) return true;
  if (!device.hello.once()) return now - device.last_seen < expiry;
  const Duration within(suite.require().within_ms());
  return within > Duration(0) && device.last_tested && now - *device.last_tested < within;
}

std::vector<StoredDevice> NamedDevices(Store& store, const v1::SubmitRunRequest& request) {
  std::vector<StoredDevice> devices;
  for (const std::string& name : request.only()) {
    const StoredDevice& device = devices.emplace_back(store.devices().GetDevice(name));
    if (device.CanWork()) continue;
    throw BadInput(name, " is ", Word(device.state),
                   "; quarantine or return it with `reprofarm device`");
  }
  return devices;
}

void LeaveOut(Store& store, const StoredDevice& device, Roster& roster) {
  v1::Gap& gap = *roster.left_out.add_devices();
  gap.set_device(device.hello.name());
  if (device.state == v1::DEVICE_STATE_IN_SERVICE) {
    return gap.set_reason(Cat("expired, last seen ", TimeText(ToTimestamp(device.last_seen))));
  }
  // The log also has entries that changed no state, as for a new enrolment.
  v1::Note note;
  v1::DeviceState state = v1::DEVICE_STATE_IN_SERVICE;
  for (const v1::DeviceLog log = store.devices().DeviceLog(device.id);
       const v1::DeviceChange& change : log.changes()) {
    if (std::exchange(state, change.state()) != change.state()) note = change.note();
  }
  gap.set_reason(Cat(Word(device.state), " by ", note.by(), ": ", note.reason()));
}

}  // namespace

Roster ChooseRoster(Store& store, const v1::SubmitRunRequest& request, Duration expiry, Time now) {
  const v1::Suite& suite = request.suite();
  Roster roster;
  for (StoredDevice& device : store.devices().Devices()) {
    if (device.state == v1::DEVICE_STATE_RETIRED || !Selects(suite, device.hello.labels()))
      continue;
    const bool is_in_service = device.state == v1::DEVICE_STATE_IN_SERVICE;
    if (is_in_service && IsAround(device, suite, expiry, now)) {
      roster.devices.push_back(std::move(device));
    } else if (request.only().empty() && !(is_in_service && device.hello.once())) {
      LeaveOut(store, device, roster);
    }
  }
  for (const std::string& name : request.left_out())
    LeaveOut(store, store.devices().GetDevice(name), roster);
  if (!request.only().empty()) {
    std::set<int64_t> left_out;
    for (const StoredDevice& device : roster.devices) left_out.insert(device.id);
    roster.devices = NamedDevices(store, request);
    for (const StoredDevice& device : roster.devices) left_out.erase(device.id);
    roster.is_partial = !left_out.empty();
  }
  int64_t variations = 0;
  for (const v1::SuiteCase& suite_case : suite.cases()) variations += suite_case.variations_size();
  if (variations * std::ssize(roster.devices) > kMaxRunTasks) {
    throw BadInput(variations, " cases and variations on ", roster.devices.size(),
                   " devices are more than the limit of ", kMaxRunTasks,
                   " tasks; split the suite, or the fleet with `select`");
  }
  return roster;
}

bool MayWork(const StoredRun& run, const StoredDevice& device) {
  return device.state == v1::DEVICE_STATE_IN_SERVICE ||
         (device.CanWork() && !run.request.only().empty());
}

std::vector<int> CasesFor(const v1::Suite& suite, const v1::Hello& hello) {
  const double cap = hello.cost_cap();
  std::vector<int> cases;
  for (int index = 0; index < suite.cases_size(); ++index) {
    const v1::SuiteCase& suite_case = suite.cases(index);
    if (!ExistsOn(suite_case.spec(), hello.environment().architecture(),
                  hello.environment().settings()))
      continue;
    if (!(cap > 0) || Cost(suite_case) <= cap) cases.push_back(index);
  }
  return cases;
}

}  // namespace reprofarm
