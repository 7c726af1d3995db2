// The sets of results inside which the bits must be equal, where they need not be everywhere.
#pragma once

#include <string>
#include <vector>

#include "coordinator/verdict/device_results.h"

namespace reprofarm {

// One variation of a case on one platform: a model of device, a library, and all else that steers
// the library's choice of kernels. The driver and our own build are no part of that, so a split
// that follows them is a finding. A command's platform is an architecture or a model alone.
// So is that of a case on tensor cores or a screen, whose one group has all its variations.
struct Group {
  std::string platform;
  std::string variation;  // Its name.
  // What each device answered in this group alone. A member is `finished` if it finished the whole
  // case, and this variation here.
  std::vector<DeviceResults> members;
  Consensus consensus;
  // Under a tolerance, the devices of other groups whose answer is close to this group's.
  ResultsList within_tolerance;

  ResultsList Members() const;
};

// The name under which a group's baseline is stored.
inline std::string GroupName(const std::string& platform, const std::string& variation) {
  return platform + ", " + variation;
}

// Sorts every answer into its group. The groups come by platform, then by variation.
std::vector<Group> FormGroups(const Evidence& evidence, const ResultsList& devices,
                              const v1::SuiteCase& suite_case);

}  // namespace reprofarm
