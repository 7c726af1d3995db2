// Removes old runs, and what only they needed.
#pragma once

#include <optional>

#include "base/crypto.h"
#include "coordinator/store/database.h"

namespace reprofarm {

class RetentionStore {
 public:
  explicit RetentionStore(Database& database) : database_(database) {}

  // The oldest run that ended before that time and is no evidence for a finding or a baseline. The
  // newest `spared` runs of each suite are never chosen.
  std::optional<int64_t> FindRunToPrune(Time ended_before, int64_t spared);
  // Removes up to `tasks` of the run's tasks, with their results. Returns whether any may be left.
  bool PruneRun(int64_t run, int64_t tasks);
  // Removes unneeded transcripts, and the unneeded uploads and events that are older than `before`.
  void PruneUnused(Time before);
  void AddUse(const Digest& hash, int64_t run);

 private:
  Database& database_;
};

}  // namespace reprofarm
