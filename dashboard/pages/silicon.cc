#include "dashboard/pages/silicon.h"

#include <algorithm>
#include <map>

#include "coordinator/findings/suspects.h"
#include "kernels/screens/units.h"
#include "proto/cases/case.h"
#include "proto/environment.h"
#include "proto/locations.h"
#include "report/sentences/hardware.h"

namespace reprofarm {
namespace {

// Describes the last check of the unit, or returns null if these runs have none.
Values UnitValues(const std::string& unit, const std::vector<v1::DeviceRun>& runs, bool is_gpu) {
  for (const v1::DeviceRun& run : runs) {
    const v1::Reach& reach = run.reach();
    const bool was_wrong = std::ranges::count(reach.wrong_units(), unit) > 0;
    if (!was_wrong && std::ranges::count(reach.units(), unit) == 0) continue;
    const std::string extent = unit == kMemoryUnit
                                   ? sentences::SweepText(reach.sweep())
                                   : Cat(reach.screens().sms_reached(), " of ",
                                         Count(reach.screens().sms(), is_gpu ? "SM" : "core"));
    return {{"unit", unit},
            {"run", run.run()},
            {"submitted", TimeValues(run.submitted())},
            {"verdict", was_wrong ? "fail" : "pass"},
            {"extent", extent}};
  }
  return nullptr;
}

// The faults of each multiprocessor that has any, and of memory.
v1::Locations OpenLocations(const v1::Device& device, const std::vector<v1::Finding>& findings) {
  v1::Locations locations;
  for (const v1::Finding& finding : findings) {
    const v1::Suspect* suspect = FindSuspect(finding, device.id());
    if (suspect != nullptr && !suspect->has_cleared())
      MergeLocations(locations, suspect->locations());
  }
  return locations;
}

Values MultiprocessorValues(int64_t count, const v1::Locations& locations, bool is_gpu) {
  constexpr int64_t kMostDrawn = 1024;
  std::map<int64_t, v1::Locations> by_sm;
  for (int64_t sm = 0; sm < std::min(count, kMostDrawn); ++sm) by_sm[sm];
  for (const v1::SmFault& fault : locations.sms()) *by_sm[fault.sm()].add_sms() = fault;
  return ListValues(by_sm, [&](const auto& entry) {
    return Values{{"sm", Cat(entry.first)},
                  {"faults", Join(sentences::LocationTexts(entry.second, is_gpu), "; ")}};
  });
}

}  // namespace

Values SiliconValues(const v1::Device& device, const std::vector<v1::DeviceRun>& runs,
                     const std::vector<v1::Finding>& findings) {
  const bool is_gpu = IsGpu(device.architecture());
  Values units = Values::array();
  std::vector<std::string> unchecked;
  const auto add = [&](const std::string& unit) {
    const Values check = UnitValues(unit, runs, is_gpu);
    check.is_null() ? unchecked.push_back(unit) : units.push_back(check);
  };
  for (const Unit& unit : Units()) {
    v1::Case spec = NewUnitCase();
    spec.mutable_screen()->set_unit(std::string(unit.name));
    if (ExistsOn(spec, device.architecture(), device.environment())) add(spec.screen().unit());
  }
  add(kMemoryUnit);
  const auto screened =
      std::ranges::find_if(runs, [](const v1::DeviceRun& it) { return it.reach().has_screens(); });
  const v1::Locations locations = OpenLocations(device, findings);
  return {
      {"units", units},
      {"unchecked", Join(unchecked, ", ")},
      {"noun", is_gpu ? "SMs" : "cores"},
      {"sms", MultiprocessorValues(screened == runs.end() ? 0 : screened->reach().screens().sms(),
                                   locations, is_gpu)},
      {"locations", sentences::LocationTexts(locations, is_gpu)}};
}

}  // namespace reprofarm
