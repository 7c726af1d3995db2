// The coordinator's periodic work: it announces overdue suites, ends waivers, marks devices as
// expired, and prunes old results. It is used inside the writer's transactions, and keeps each of
// them short.
#pragma once

#include "coordinator/store/store.h"

namespace reprofarm {

// This many of each suite's newest runs are never pruned, whatever the clock says.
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
  Cooldown announcing_;
  Cooldown pruning_;
};

}  // namespace reprofarm
