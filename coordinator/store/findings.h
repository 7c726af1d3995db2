// Findings, diagnoses, and the answers that recomputation upheld or refuted.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/crypto.h"
#include "coordinator/store/database.h"
#include "coordinator/verdict/evidence.h"
#include "proto/diagnosis.pb.h"
#include "proto/farm.pb.h"

namespace reprofarm {

struct StoredDiagnosis {
  int64_t id = 0;
  int64_t run = 0;
  int case_index = 0;
  internal::Diagnosis diagnosis;
};

struct StoredFinding {
  v1::Finding finding;
  std::optional<int64_t> diagnosis;
};

class FindingStore {
 public:
  explicit FindingStore(Database& database) : database_(database) {}

  int64_t CountDiagnoses(int64_t run);
  // Returns the new id, or nothing if the run has a diagnosis of this case and these sides.
  std::optional<int64_t> AddDiagnosis(const StoredDiagnosis& diagnosis);
  StoredDiagnosis LoadDiagnosis(int64_t id);
  void SaveDiagnosis(const StoredDiagnosis& diagnosis);
  // Returns false if the answer was refuted already. That is never undone.
  bool AddProof(const Digest& case_id, const Answer& answer, bool is_refuted, int64_t run);
  bool IsRefuted(const Digest& case_id, const Answer& answer);
  int64_t CountRefuted();
  // The run's findings as they last entered the list of findings, or its report's once it has one.
  std::vector<v1::Finding> Announced(int64_t run);
  void SaveAnnounced(int64_t run, const std::vector<v1::Finding>& findings);
  // The ids of the open findings whose waiver ends by then.
  std::vector<std::string> FindingsWaivedUntil(Time time);
  // The open findings, and those that `run` was the first to show, the oldest first.
  std::vector<v1::Finding> Findings(int64_t run = 0);
  // Lists findings, the newest first.
  std::vector<v1::Finding> NewestFindings(bool with_closed);
  std::optional<StoredFinding> FindFinding(const std::string& id);
  void SaveFinding(const StoredFinding& stored);

 private:
  Database& database_;
};

}  // namespace reprofarm
