// Reads all that a run's verdict depends on.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/crypto.h"
#include "coordinator/store/database.h"
#include "coordinator/store/devices.h"
#include "coordinator/verdict/evidence.h"

namespace reprofarm {

class EvidenceStore {
 public:
  explicit EvidenceStore(Database& database) : database_(database) {}

  Evidence LoadEvidence(int64_t run, Time now);
  std::optional<v1::Transcript> FindTranscript(const Digest& digest);
  // Each device with the environment of its last result in the run.
  std::vector<StoredDevice> Roster(int64_t run);

 private:
  void LoadAttempts(const std::map<int64_t, RosterDevice*>& by_device, Evidence& evidence);

  Database& database_;
};

}  // namespace reprofarm
