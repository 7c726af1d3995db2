#include "base/error.h"
#include "coordinator/store/store.h"
#include "proto/case.h"

namespace reprofarm {
namespace {

constexpr const char* kSelectRuns =
    "SELECT id, suite_name, state, verdict, submitted_at, deadline, finished_at, tasks, tasks_done,"
    " waiting_for FROM runs WHERE id <= ? ORDER BY id DESC LIMIT ?";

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
  return run;
}

}  // namespace

google::protobuf::Timestamp ToTimestamp(Time time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  google::protobuf::Timestamp timestamp;
  timestamp.set_seconds(seconds.time_since_epoch().count());
  timestamp.set_nanos(static_cast<int32_t>(std::chrono::nanoseconds(time - seconds).count()));
  return timestamp;
}

std::optional<int64_t> Store::FindSubmission(const std::string& submission_key) {
  return database_.Integer("SELECT id FROM runs WHERE submission_key = ?", {submission_key});
}

StoredRun Store::AddRun(const v1::SubmitRunRequest& request,
                        const std::vector<Digest>& known_answers, Time now) {
  StoredRun run{.lease_key = RandomHex(8), .request = request, .submitted = now};
  run.id = database_
               .Integer(
                   "INSERT INTO runs (submission_key, lease_key, suite_name, state, verdict,"
                   " submitted_at, deadline) VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
                   {request.submission_key(), run.lease_key, request.suite().name(),
                    int64_t{v1::RUN_STATE_RUNNING}, int64_t{v1::VERDICT_INCOMPLETE}, now,
                    run.Deadline()})
               .value_or(0);
  database_.Execute("INSERT INTO run_documents (run, request) VALUES (?, ?)",
                    {run.id, Blob{request.SerializeAsString()}});
  for (int i = 0; i < request.suite().cases_size(); ++i) {
    database_.Execute(
        "INSERT INTO run_cases (run, case_index, case_id, known_answer) VALUES (?, ?, ?, ?)",
        {run.id, i, Blob{CaseId(request.suite().cases(i).spec())}, Blob{known_answers[i]}});
  }
  return run;
}

StoredRun Store::LoadRun(int64_t run) {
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

std::vector<int64_t> Store::OpenRunIds() {
  std::vector<int64_t> ids;
  database_.ForEachRow("SELECT id FROM runs WHERE state = ?", {int64_t{v1::RUN_STATE_RUNNING}},
                       [&](Row row) { ids.push_back(row.Integer(0)); });
  return ids;
}

v1::Run Store::DescribeRun(int64_t run) {
  v1::Run described;
  database_.ForEachRow(kSelectRuns, {run, 1}, [&](Row row) { described = ReadRun(row); });
  if (run <= 0 || described.id() != run) {
    throw Error(ErrorKind::kNotFound, "there is no run ", run, "; `reprofarm runs` lists them");
  }
  return described;
}

std::vector<v1::Run> Store::NewestRuns(int64_t limit) {
  std::vector<v1::Run> runs;
  database_.ForEachRow(kSelectRuns, {INT64_MAX, limit},
                       [&](Row row) { runs.push_back(ReadRun(row)); });
  return runs;
}

void Store::SetWaitingFor(int64_t run, const std::string& reason) {
  database_.Execute("UPDATE runs SET waiting_for = ?1 WHERE id = ?2 AND waiting_for != ?1",
                    {reason, run});
}

void Store::EndRun(int64_t run, v1::RunState state, Time now) {
  database_.Execute("UPDATE runs SET state = ?, finished_at = ?, waiting_for = '' WHERE id = ?",
                    {int64_t{state}, now, run});
  database_.Execute("UPDATE tasks SET state = 2 WHERE run = ? AND state = 0", {run});
  database_.Execute("DELETE FROM probes WHERE inquiry IN (SELECT id FROM inquiries WHERE run = ?)",
                    {run});
}

void Store::SaveReport(int64_t run, const v1::Report& report) {
  database_.Execute("UPDATE runs SET verdict = ? WHERE id = ?", {int64_t{report.verdict()}, run});
  database_.Execute("UPDATE run_documents SET report = ? WHERE run = ?",
                    {Blob{report.SerializeAsString()}, run});
}

std::optional<v1::Report> Store::SavedReport(int64_t run) {
  std::optional<v1::Report> report;
  database_.ForEachRow("SELECT report FROM run_documents WHERE run = ? AND report IS NOT NULL",
                       {run}, [&](Row row) { report = row.Parse<v1::Report>(0); });
  return report;
}

}  // namespace reprofarm
