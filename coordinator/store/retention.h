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
  // newest `spared` of each suite are passed over.
  std::optional<int64_t> FindRunToPrune(Time ended_before, int64_t spared);
  // Removes about so many of its tasks, with their results. Returns whether any may be left.
  bool PruneRun(int64_t run, int64_t tasks);
  // Removes the transcripts that no run needs, and such uploads and events from before that time.
  void PruneUnused(Time before);
  void AddUse(const Digest& hash, int64_t run);

 private:
  Database& database_;
};

}  // namespace reprofarm
