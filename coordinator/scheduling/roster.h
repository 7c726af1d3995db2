// Which devices a run is for, and what each must do.
#pragma once

#include <vector>

#include "coordinator/store/store.h"

namespace reprofarm {

// The most tasks that a run may have at its submission, over all its devices.
inline constexpr int64_t kMaxRunTasks = 2'000'000;

struct Roster {
  std::vector<StoredDevice> devices;
  bool is_partial = false;  // As in v1.Run.
  internal::LeftOut left_out;
};

// A device that has been gone for `expiry` is left off.
Roster ChooseRoster(Store& store, const v1::SubmitRunRequest& request, Duration expiry, Time now);

// A quarantined device works only where it is named.
bool MayWork(const StoredRun& run, const StoredDevice& device);

// The indices of the cases that the device can run, and that are within its cost cap.
std::vector<int> CasesFor(const v1::Suite& suite, const v1::Hello& hello);

}  // namespace reprofarm
