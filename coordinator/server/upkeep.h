// What the coordinator does with no one asking: it announces suites that are overdue, ends waivers,
// marks devices as expired, and prunes old results. It is used inside the writer's transactions,
// and keeps each of them short.
#pragma once

#include "coordinator/store/store.h"

namespace reprofarm {

// Of each suite, the newest so many runs are never pruned, whatever the clock says.
inline constexpr int64_t kSparedRuns = 7;

class Upkeep {
 public:
  Upkeep(Store& store, Duration keep, Duration roster_expiry)
      : store_(store), keep_(keep), roster_expiry_(roster_expiry) {}

  void DoWhatIsDue(Time now);

 private:
  Store& store_;
  Duration keep_;
  Duration roster_expiry_;
  Pause announcing_;
  Pause pruning_;
};

}  // namespace reprofarm
