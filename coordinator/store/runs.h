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
  std::optional<int64_t> latest_run;  // The newest run that stands for the suite.
  int64_t missed_runs = 0;            // How many missed runs have been announced since then.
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
  // The runs of one suite, or of all suites if the name is empty.
  std::vector<v1::Run> Runs(const std::string& suite, RunRange range);
  // Counts the finished tasks of all runs, pruned ones included.
  int64_t CountTasksDone();
  void SetTotals(int64_t run, const v1::Totals& totals);
  void MarkLateResults(int64_t run, bool has_any);
  std::vector<int64_t> RunsWithLateResults();
  void SetWaitingFor(int64_t run, const std::string& reason);
  // Ends the run, and abandons its pending tasks.
  void EndRun(int64_t run, v1::RunState state, Time now);
  void SaveReport(int64_t run, const v1::Report& report);
  bool HasReport(int64_t run);
  std::optional<v1::Report> SavedReport(int64_t run);
  // A SavedReport that can only be serialized: its fields stay encoded, as unknown ones.
  std::optional<v1::Report> SavedReportToSend(int64_t run);
  // After this, the open runs accept results on leases that were granted after the backup.
  void MarkRestored();
  std::vector<StoredSuite> Suites();
  StoredSuite LoadSuite(const std::string& name);
  void SaveSuite(const StoredSuite& suite);

 private:
  Database& database_;
};

}  // namespace reprofarm
