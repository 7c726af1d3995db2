#include "coordinator/server/upkeep.h"

#include <algorithm>

#include "base/log.h"
#include "coordinator/history/finding_requests.h"
#include "coordinator/history/retirement.h"
#include "coordinator/notify/announcements.h"

namespace reprofarm {

void Upkeep::DoWhatIsDue(Time now) {
  using namespace std::chrono_literals;
  constexpr int64_t kTasksInOneStep = 5000;
  if (!announcing_.Lasts(now)) {
    announcing_.Begin(now, 1s);
    AnnounceOverdue(store_, now);
    EndExpiredWaivers(store_, now);
    store_.devices().MarkExpired(now - roster_expiry_);
  }
  if (pruning_.Lasts(now)) return;
  const std::optional<int64_t> run = store_.retention().FindRunToPrune(now - keep_, kSparedRuns);
  pruning_.Begin(now, run ? 100ms : std::clamp<Duration>(keep_, 1s, 10min));
  if (!run) {
    ClearRetiredSuspects(store_, now);
    return store_.retention().PruneUnused(now - std::max<Duration>(keep_, 24h));
  }
  if (!store_.retention().PruneRun(*run, kTasksInOneStep))
    LogInfo("pruned the results of run ", *run);
}

}  // namespace reprofarm
