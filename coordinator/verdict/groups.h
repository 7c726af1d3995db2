// The sets of results inside which a vendor's arithmetic promises equal bits, or a command must
// give them.
#pragma once

#include <string>
#include <vector>

#include "coordinator/verdict/device_results.h"

namespace reprofarm {

// One variation of a case on one platform: a model of device, a library, and all else that steers
// the library's choice of kernels. The driver and our own build are no part of that, so a split
// that follows them is a finding. A command's platform is an architecture or a model alone.
struct Group {
  std::string platform;
  int variation = 0;
  // What each device answered in this group alone. A member is `finished` if it finished the whole
  // case, and this variation here.
  std::vector<DeviceResults> members;
  Consensus consensus;

  ResultsList Members() const;
};

// The name under which a group's baseline is stored.
inline std::string GroupName(const std::string& platform, const std::string& variation) {
  return platform + ", " + variation;
}

// Sorts every answer into its group. The groups come by platform, then by variation.
std::vector<Group> FormGroups(const Evidence& evidence, const ResultsList& devices,
                              v1::Agreement agree);

}  // namespace reprofarm
