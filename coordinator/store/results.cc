#include <cmath>
#include <map>
#include <memory>

#include "base/text.h"
#include "coordinator/store/store.h"

namespace reprofarm {
namespace {

// A library that never repeats itself must not fill the disk.
constexpr int64_t kMostKeptByDevice = 2;
constexpr int64_t kMostKeptByRun = 32;
constexpr int64_t kMostTimings = 6;

Digest HashOf(const v1::Environment& environment) {
  Sha256 hash;
  const auto add = [&](const std::string& text) { hash.Add(Cat(text.size(), ':', text)); };
  add(environment.architecture());
  add(environment.model());
  const auto& settings = environment.settings();
  for (const auto& [key, value] :
       std::map<std::string, std::string>(settings.begin(), settings.end())) {
    add(key);
    add(value);
  }
  return hash.Finish();
}

}  // namespace

bool Store::AddResult(const StoredTask& task, v1::Result result, Time now) {
  v1::Outcome& outcome = *result.mutable_outcome();
  const std::unique_ptr<v1::Transcript> transcript(outcome.release_transcript());
  const std::unique_ptr<v1::Kept> kept(outcome.release_kept());
  outcome.clear_probe();
  const int64_t added = database_.Execute(
      "INSERT OR IGNORE INTO results (task, attempt, environment, outcome, received_at)"
      " VALUES (?, ?, ?, ?, ?)",
      {task.id, result.lease().attempt(), EnvironmentId(result.environment()),
       Blob{outcome.SerializeAsString()}, now});
  if (added == 0) return false;
  if (transcript != nullptr) {
    database_.Execute("INSERT OR IGNORE INTO transcripts (digest, transcript) VALUES (?, ?)",
                      {Blob{outcome.digests(0).digest()}, Blob{transcript->SerializeAsString()}});
  }
  if (kept != nullptr) {
    database_.Execute(
        "INSERT OR IGNORE INTO kept_outputs (run, device, case_index, kept) SELECT ?1, ?2, ?3, ?4"
        " FROM (SELECT count(*) AS of_run, total(device = ?2) AS own FROM kept_outputs WHERE run = "
        "?1)"
        " WHERE own < ?5 AND of_run < ?6",
        {task.run, task.device, task.case_index, Blob{kept->SerializeAsString()}, kMostKeptByDevice,
         kMostKeptByRun});
  }
  if (!outcome.digests().empty() && !outcome.has_problem()) {
    database_.Execute("UPDATE devices SET last_tested = ? WHERE id = ?", {now, task.device});
  }
  return true;
}

void Store::AddTiming(const StoredTask& task, const std::string& limits, double microseconds) {
  const int64_t nanoseconds = std::llround(std::min(microseconds, 1e15) * 1000);
  database_.Execute(
      "INSERT INTO timings (device, case_id, limits, run, nanoseconds)"
      " SELECT ?, case_id, ?, run, ? FROM run_cases WHERE run = ? AND case_index = ?"
      " ON CONFLICT DO UPDATE SET nanoseconds = min(nanoseconds, excluded.nanoseconds)",
      {task.device, limits, nanoseconds, task.run, task.case_index});
  database_.Execute(
      "DELETE FROM timings WHERE (device, case_id, limits, run) IN"
      " (SELECT device, case_id, limits, timings.run FROM run_cases JOIN timings USING (case_id)"
      "  WHERE run_cases.run = ? AND case_index = ? AND device = ? AND limits = ?"
      "  ORDER BY timings.run DESC LIMIT -1 OFFSET ?)",
      {task.run, task.case_index, task.device, limits, kMostTimings});
}

std::optional<v1::Kept> Store::FindKept(int64_t run, int64_t device, int case_index) {
  std::optional<v1::Kept> kept;
  database_.ForEachRow(
      "SELECT kept FROM kept_outputs WHERE run = ? AND device = ? AND case_index = ?",
      {run, device, case_index}, [&](Row row) { kept = row.Parse<v1::Kept>(0); });
  return kept;
}

int64_t Store::EnvironmentId(const v1::Environment& environment) {
  const Blob hash{HashOf(environment)};
  if (const auto id = database_.Integer("SELECT id FROM environments WHERE hash = ?", {hash})) {
    return *id;
  }
  return database_
      .Integer("INSERT INTO environments (hash, environment) VALUES (?, ?) RETURNING id",
               {hash, Blob{environment.SerializeAsString()}})
      .value_or(0);
}

}  // namespace reprofarm
