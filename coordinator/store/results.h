// The results that agents gave, with their environments and timings.
#pragma once

#include <optional>
#include <vector>

#include "base/crypto.h"
#include "coordinator/store/database.h"
#include "coordinator/store/tasks.h"
#include "coordinator/verdict/evidence.h"
#include "proto/agent.pb.h"
#include "proto/timings.pb.h"

namespace reprofarm {

class ResultStore {
 public:
  explicit ResultStore(Database& database) : database_(database) {}

  // Returns false, and changes nothing, if this lease already has a result that is not partial. A
  // transcript is kept apart, once for each digest, so it must be that of the first digest.
  bool AddResult(const StoredTask& task, v1::Result result, Time now);
  internal::PastTimings LoadTimings(int64_t device);
  void SaveTimings(int64_t device, const internal::PastTimings& timings);
  // Returns the device's results and reruns, but not its probes, each with its case's index. An
  // empty `case_id` selects all cases.
  std::vector<std::pair<int, Attempt>> AttemptsOf(int64_t run, int64_t device,
                                                  const Digest& case_id = "");
  std::optional<int64_t> FindEnvironment(const v1::Environment& environment);
  v1::Environment LoadEnvironment(int64_t id);
  std::optional<v1::Kept> FindKept(int64_t run, int64_t device, int case_index);
  int64_t EnvironmentId(const v1::Environment& environment);

 private:
  bool ReplacePartial(int64_t task, const v1::Result& result, Time now);

  Database& database_;
};

}  // namespace reprofarm
