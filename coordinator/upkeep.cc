#include "coordinator/upkeep.h"

#include <algorithm>

#include "base/log.h"
#include "coordinator/finding_requests.h"
#include "coordinator/suites.h"

namespace reprofarm {

void Upkeep::DoWhatIsDue(Time now) {
  using namespace std::chrono_literals;
  constexpr int64_t kTasksInOneStep = 5000;
  if (!announcing_.Lasts(now)) {
    announcing_.Begin(now, 1s);
    AnnounceOverdue(store_, now);
    EndExpiredWaivers(store_, now);
    store_.MarkExpired(now - roster_expiry_);
  }
  if (pruning_.Lasts(now)) return;
  const std::optional<int64_t> run = store_.FindRunToPrune(now - keep_, kSparedRuns);
  pruning_.Begin(now, run ? 100ms : std::clamp<Duration>(keep_, 1s, 10min));
  if (!run) return store_.PruneUnused(now - std::max<Duration>(keep_, 24h));
  if (!store_.PruneRun(*run, kTasksInOneStep)) LogInfo("pruned the results of run ", *run);
}

}  // namespace reprofarm
