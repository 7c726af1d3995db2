// The part of a device's page that shows its units and its multiprocessors.
#pragma once

#include <vector>

#include "dashboard/pages/values.h"

namespace reprofarm {

// For silicon.html. `runs` are the device's, the newest first, and `findings` the open ones that
// blame it.
Values SiliconValues(const v1::Device& device, const std::vector<v1::DeviceRun>& runs,
                     const std::vector<v1::Finding>& findings);

}  // namespace reprofarm
