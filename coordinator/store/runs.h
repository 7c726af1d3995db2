// Runs, their reports, and the suites that they belong to.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/crypto.h"
#include "coordinator/store/database.h"
#include "proto/farm.pb.h"

namespace reprofarm {

struct StoredRun {
  int64_t id = 0;
  std::string lease_key;
  v1::SubmitRunRequest request;
  Time submitted;

  Time Deadline() const { return submitted + Duration(request.timeout_ms()); }
};

struct StoredSuite {
  std::string name;
  std::optional<int64_t> latest_run;  // The newest that stands for it.
  int64_t missed_runs = 0;            // Since then, as far as they have been announced.
};

// The newest `limit` runs with a number below `before`.
struct RunRange {
  int64_t before = INT64_MAX;
  int64_t limit = 0;
};

class RunStore {
 public:
  explicit RunStore(Database& database) : database_(database) {}

  std::optional<int64_t> FindSubmission(const std::string& submission_key);
  // `known_answers` has one entry for each case.
  StoredRun AddRun(const v1::SubmitRunRequest& request, const std::vector<Digest>& known_answers,
                   bool is_partial, const internal::LeftOut& left_out, Time now);
  StoredRun LoadRun(int64_t run);
  std::vector<int64_t> OpenRunIds();
  // Throws ErrorKind::kNotFound for an unknown run.
  v1::Run DescribeRun(int64_t run);
  // Of one suite, or with an empty name of all.
  std::vector<v1::Run> Runs(const std::string& suite, RunRange range);
  // The tasks that were ever finished.
  int64_t CountTasksDone();
  void SetTotals(int64_t run, const v1::Totals& totals);
  void MarkLateResults(int64_t run, bool has_any);
  std::vector<int64_t> RunsWithLateResults();
  void SetWaitingFor(int64_t run, const std::string& reason);
  // Abandons its pending tasks.
  void EndRun(int64_t run, v1::RunState state, Time now);
  void SaveReport(int64_t run, const v1::Report& report);
  bool HasReport(int64_t run);
  std::optional<v1::Report> SavedReport(int64_t run);
  // Its fields stay encoded, as unknown ones: it serializes as the above does, and cannot be read.
  std::optional<v1::Report> SavedReportToSend(int64_t run);
  // The open runs then take results on leases that were granted after their backup.
  void MarkRestored();
  std::vector<StoredSuite> Suites();
  StoredSuite LoadSuite(const std::string& name);
  void SaveSuite(const StoredSuite& suite);

 private:
  Database& database_;
};

}  // namespace reprofarm
