#include "coordinator/store/results.h"

#include <algorithm>
#include <map>
#include <memory>

#include "base/text.h"
#include "coordinator/store/retention.h"
#include "proto/locations.h"

namespace reprofarm {
namespace {

// These limit the captured mismatches, so that a library that always differs cannot fill the disk.
constexpr int64_t kMostKeptByDevice = 2;
constexpr int64_t kMostKeptByRun = 32;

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

// Whatever a later result of the lease says, what the task had reported before stands.
void KeepEvidence(const v1::Outcome& earlier, v1::Outcome& later) {
  if (later.digests().empty()) {
    later.set_input_digest(earlier.input_digest());
    later.set_library(earlier.library());
    later.set_threads(earlier.threads());
  }
  for (const v1::DigestCount& it : earlier.digests()) {
    if (std::ranges::count(later.digests(), it.digest(), &v1::DigestCount::digest) == 0)
      *later.add_digests() = it;
  }
  if (later.self_checks().failures() < earlier.self_checks().failures())
    *later.mutable_self_checks() = earlier.self_checks();
  if (earlier.has_locations()) MergeLocations(*later.mutable_locations(), earlier.locations());
}

}  // namespace

bool ResultStore::AddResult(const StoredTask& task, v1::Result result, Time now) {
  v1::Outcome& outcome = *result.mutable_outcome();
  const std::unique_ptr<v1::Transcript> transcript(outcome.release_transcript());
  const std::unique_ptr<v1::Kept> kept(outcome.release_kept());
  outcome.clear_probe();
  const int64_t added = database_.Execute(
      "INSERT OR IGNORE INTO results (task, attempt, environment, outcome, received_at)"
      " VALUES (?, ?, ?, ?, ?)",
      {task.id, result.lease().attempt(), EnvironmentId(result.environment()),
       Blob{outcome.SerializeAsString()}, now});
  if (added == 0 && !ReplacePartial(task.id, result, now)) return false;
  if (result.lease().attempt() > task.leases) {
    database_.Execute("UPDATE tasks SET leases = ? WHERE id = ?",
                      {result.lease().attempt(), task.id});
  }
  if (transcript != nullptr) {
    RetentionStore(database_).AddUse(outcome.digests(0).digest(), task.run);
    // A longer transcript of the same digest has more of a command's values.
    database_.Execute(
        "INSERT INTO transcripts (digest, transcript) VALUES (?1, ?2)"
        " ON CONFLICT DO UPDATE SET transcript = ?2 WHERE length(transcript) < length(?2)",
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

bool ResultStore::ReplacePartial(int64_t task, const v1::Result& result, Time now) {
  v1::Outcome earlier;
  database_.ForEachRow("SELECT outcome FROM results WHERE task = ? AND attempt = ?",
                       {task, result.lease().attempt()},
                       [&](Row row) { row.ParseInto(0, earlier); });
  if (!earlier.is_partial()) return false;
  v1::Outcome outcome = result.outcome();
  KeepEvidence(earlier, outcome);
  database_.Execute(
      "UPDATE results SET outcome = ?, received_at = ? WHERE task = ? AND attempt = ?",
      {Blob{outcome.SerializeAsString()}, now, task, result.lease().attempt()});
  return true;
}

internal::PastTimings ResultStore::LoadTimings(int64_t device) {
  internal::PastTimings timings;
  database_.ForEachRow("SELECT timings FROM timings WHERE device = ?", {device},
                       [&](Row row) { timings = row.Parse<internal::PastTimings>(0); });
  return timings;
}

void ResultStore::SaveTimings(int64_t device, const internal::PastTimings& timings) {
  database_.Execute("INSERT OR REPLACE INTO timings (device, timings) VALUES (?, ?)",
                    {device, Blob{timings.SerializeAsString()}});
}

std::vector<std::pair<int, Attempt>> ResultStore::AttemptsOf(int64_t run, int64_t device,
                                                             const Digest& case_id) {
  std::vector<std::pair<int, Attempt>> attempts;
  database_.ForEachRow(
      "SELECT case_index, variation_index, environment, outcome, round FROM run_cases"
      " CROSS JOIN tasks USING (run, case_index) CROSS JOIN results ON task = id"
      " WHERE run = ?1 AND device = ?2 AND round <= 1 AND (?3 = x'' OR case_id = ?3)",
      {run, device, Blob{case_id}}, [&](Row row) {
        attempts.emplace_back(row.Integer(0), Attempt{.variation = static_cast<int>(row.Integer(1)),
                                                      .environment = row.Integer(2),
                                                      .outcome = row.Parse<v1::Outcome>(3),
                                                      .is_rerun = row.Integer(4) != 0});
      });
  return attempts;
}

std::optional<v1::Kept> ResultStore::FindKept(int64_t run, int64_t device, int case_index) {
  std::optional<v1::Kept> kept;
  database_.ForEachRow(
      "SELECT kept FROM kept_outputs WHERE run = ? AND device = ? AND case_index = ?",
      {run, device, case_index}, [&](Row row) { kept = row.Parse<v1::Kept>(0); });
  return kept;
}

std::optional<int64_t> ResultStore::FindEnvironment(const v1::Environment& environment) {
  return database_.Integer("SELECT id FROM environments WHERE hash = ?",
                           {Blob{HashOf(environment)}});
}

v1::Environment ResultStore::LoadEnvironment(int64_t id) {
  v1::Environment environment;
  database_.ForEachRow("SELECT environment FROM environments WHERE id = ?", {id},
                       [&](Row row) { environment = row.Parse<v1::Environment>(0); });
  return environment;
}

int64_t ResultStore::EnvironmentId(const v1::Environment& environment) {
  if (const std::optional<int64_t> id = FindEnvironment(environment)) return *id;
  return database_
      .Integer("INSERT INTO environments (hash, environment) VALUES (?, ?) RETURNING id",
               {Blob{HashOf(environment)}, Blob{environment.SerializeAsString()}})
      .value_or(0);
}

}  // namespace reprofarm
