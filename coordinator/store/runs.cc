#include "coordinator/store/runs.h"

#include "base/error.h"
#include "base/text.h"
#include "coordinator/store/retention.h"
#include "proto/cases/case.h"

namespace reprofarm {
namespace {

constexpr const char* kSelectReport =
    "SELECT report FROM run_documents WHERE run = ? AND report IS NOT NULL";

constexpr std::string_view kSelectRuns =
    "SELECT id, suite_name, state, verdict, submitted_at, deadline, finished_at, tasks, tasks_done,"
    " waiting_for, is_partial, pruned, every, totals FROM runs WHERE id < ?1";

StoredSuite ReadSuite(Row row) {
  return {.name = row.Bytes(0),
          .latest_run = row.IsNull(1) ? std::nullopt : std::optional(row.Integer(1)),
          .missed_runs = row.Integer(2)};
}

v1::Run ReadRun(Row row) {
  v1::Run run;
  run.set_id(row.Integer(0));
  run.set_suite(row.Bytes(1));
  run.set_state(static_cast<v1::RunState>(row.Integer(2)));
  run.set_verdict(static_cast<v1::Verdict>(row.Integer(3)));
  *run.mutable_submitted() = ToTimestamp(row.TimeAt(4));
  *run.mutable_deadline() = ToTimestamp(row.TimeAt(5));
  if (!row.IsNull(6)) *run.mutable_finished() = ToTimestamp(row.TimeAt(6));
  run.set_tasks(row.Integer(7));
  run.set_tasks_done(row.Integer(8));
  run.set_waiting_for(row.Bytes(9));
  run.set_is_partial(row.Integer(10) != 0);
  run.set_is_pruned(row.Integer(11) != 0);
  run.set_every_ms(row.Integer(12));
  *run.mutable_totals() = row.Parse<v1::Totals>(13);
  return run;
}

}  // namespace

std::optional<int64_t> RunStore::FindSubmission(const std::string& submission_key) {
  return database_.Integer("SELECT id FROM runs WHERE submission_key = ?", {submission_key});
}

StoredRun RunStore::AddRun(const v1::SubmitRunRequest& request,
                           const std::vector<Digest>& known_answers, bool is_partial,
                           const internal::LeftOut& left_out, Time now) {
  StoredRun run{.lease_key = RandomHex(8), .request = request, .submitted = now};
  run.id = database_
               .Integer(
                   "INSERT INTO runs (submission_key, lease_key, suite_name, state, verdict,"
                   " submitted_at, deadline, is_partial, every)"
                   " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                   {request.submission_key(), run.lease_key, request.suite().name(),
                    int64_t{v1::RUN_STATE_RUNNING}, int64_t{v1::VERDICT_INCOMPLETE}, now,
                    run.Deadline(), is_partial ? 1 : 0, request.suite().every_ms()})
               .value_or(0);
  database_.Execute("INSERT INTO run_documents (run, request) VALUES (?, ?)",
                    {run.id, Blob{request.SerializeAsString()}});
  database_.Execute("INSERT INTO run_notes (run, left_out) VALUES (?, ?)",
                    {run.id, Blob{left_out.SerializeAsString()}});
  database_.Execute("INSERT OR IGNORE INTO suites (name) VALUES (?)", {request.suite().name()});
  for (int i = 0; i < request.suite().cases_size(); ++i) {
    const Digest& upload = request.suite().cases(i).spec().gemm().tensors();
    if (!upload.empty()) RetentionStore(database_).AddUse(upload, run.id);
    database_.Execute(
        "INSERT INTO run_cases (run, case_index, case_id, known_answer) VALUES (?, ?, ?, ?)",
        {run.id, i, Blob{CaseId(request.suite().cases(i).spec())}, Blob{known_answers[i]}});
  }
  return run;
}

StoredRun RunStore::LoadRun(int64_t run) {
  StoredRun stored{.id = run};
  database_.ForEachRow(
      "SELECT lease_key, request, submitted_at FROM runs JOIN run_documents ON run = id WHERE id = "
      "?",
      {run}, [&](Row row) {
        stored.lease_key = row.Bytes(0);
        stored.request = row.Parse<v1::SubmitRunRequest>(1);
        stored.submitted = row.TimeAt(2);
      });
  return stored;
}

std::vector<int64_t> RunStore::OpenRunIds() {
  std::vector<int64_t> ids;
  database_.ForEachRow("SELECT id FROM runs WHERE state = 1", {},
                       [&](Row row) { ids.push_back(row.Integer(0)); });
  return ids;
}

v1::Run RunStore::DescribeRun(int64_t run) {
  const std::vector<v1::Run> found =
      Runs("", {.before = run == INT64_MAX ? 0 : run + 1, .limit = 1});
  if (found.empty() || found[0].id() != run) {
    throw Error(ErrorKind::kNotFound, "there is no run ", run, "; `reprofarm runs` lists them");
  }
  return found[0];
}

std::vector<v1::Run> RunStore::Runs(const std::string& suite, RunRange range) {
  static const std::string kNewestRuns = Cat(kSelectRuns, " AND ?2 = '' ORDER BY id DESC LIMIT ?3");
  static const std::string kNewestOfSuite =
      Cat(kSelectRuns, " AND suite_name = ?2 ORDER BY id DESC LIMIT ?3");
  std::vector<v1::Run> runs;
  database_.ForEachRow((suite.empty() ? kNewestRuns : kNewestOfSuite).c_str(),
                       {range.before, suite, range.limit},
                       [&](Row row) { runs.push_back(ReadRun(row)); });
  return runs;
}

int64_t RunStore::CountTasksDone() {
  return database_.Integer("SELECT sum(tasks_done) FROM runs").value_or(0);
}

void RunStore::SetTotals(int64_t run, const v1::Totals& totals) {
  database_.Execute("UPDATE runs SET totals = ?1 WHERE id = ?2 AND totals != ?1",
                    {Blob{totals.SerializeAsString()}, run});
}

void RunStore::MarkLateResults(int64_t run, bool has_any) {
  database_.Execute("UPDATE runs SET has_late_results = ? WHERE id = ?", {has_any ? 1 : 0, run});
}

std::vector<int64_t> RunStore::RunsWithLateResults() {
  std::vector<int64_t> ids;
  database_.ForEachRow("SELECT id FROM runs WHERE has_late_results", {},
                       [&](Row row) { ids.push_back(row.Integer(0)); });
  return ids;
}

void RunStore::SetWaitingFor(int64_t run, const std::string& reason) {
  database_.Execute("UPDATE runs SET waiting_for = ?1 WHERE id = ?2 AND waiting_for != ?1",
                    {reason, run});
}

void RunStore::EndRun(int64_t run, v1::RunState state, Time now) {
  database_.Execute("UPDATE runs SET state = ?, finished_at = ?, waiting_for = '' WHERE id = ?",
                    {int64_t{state}, now, run});
  database_.Execute("UPDATE tasks SET state = 2 WHERE run = ? AND state = 0", {run});
  database_.Execute("DELETE FROM probes WHERE inquiry IN (SELECT id FROM inquiries WHERE run = ?)",
                    {run});
}

void RunStore::SaveReport(int64_t run, const v1::Report& report) {
  database_.Execute("UPDATE runs SET verdict = ? WHERE id = ?", {int64_t{report.verdict()}, run});
  database_.Execute("UPDATE run_documents SET report = ? WHERE run = ?",
                    {Blob{report.SerializeAsString()}, run});
  database_.Execute("UPDATE run_notes SET announced = x'' WHERE run = ?", {run});
}

bool RunStore::HasReport(int64_t run) {
  return database_.Integer("SELECT typeof(report) = 'blob' FROM run_documents WHERE run = ?",
                           {run}) == 1;
}

void RunStore::MarkRestored() {
  database_.Execute(
      "UPDATE runs SET last_restored_task = (SELECT coalesce(max(id), 0) FROM tasks) WHERE state = "
      "1");
}

std::optional<v1::Report> RunStore::SavedReport(int64_t run) {
  std::optional<v1::Report> report;
  database_.ForEachRow(kSelectReport, {run}, [&](Row row) { report = row.Parse<v1::Report>(0); });
  return report;
}

std::optional<v1::Report> RunStore::SavedReportToSend(int64_t run) {
  std::optional<v1::Report> report;
  database_.ForEachRow(kSelectReport, {run}, [&](Row row) {
    row.ParseInto(0, *v1::Report::GetReflection()->MutableUnknownFields(&report.emplace()));
  });
  return report;
}

std::vector<StoredSuite> RunStore::Suites() {
  std::vector<StoredSuite> suites;
  database_.ForEachRow("SELECT name, latest_run, missed_runs FROM suites ORDER BY name", {},
                       [&](Row row) { suites.push_back(ReadSuite(row)); });
  return suites;
}

StoredSuite RunStore::LoadSuite(const std::string& name) {
  StoredSuite suite;
  database_.ForEachRow("SELECT name, latest_run, missed_runs FROM suites WHERE name = ?", {name},
                       [&](Row row) { suite = ReadSuite(row); });
  return suite;
}

void RunStore::SaveSuite(const StoredSuite& suite) {
  database_.Execute("UPDATE suites SET latest_run = ?, missed_runs = ? WHERE name = ?",
                    {OrNull(suite.latest_run), suite.missed_runs, suite.name});
}

}  // namespace reprofarm
