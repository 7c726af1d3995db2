#include "coordinator/store/schema.h"

#include <array>

#include "base/error.h"
#include "base/log.h"
#include "coordinator/store/format_2.h"

namespace reprofarm {
namespace {

constexpr int64_t kApplicationId = 0x5246524D;  // "RFRM"

// Times are Unix milliseconds. A blob with a message's name beside it is that message, serialised.
constexpr std::string_view kFirstSchema = R"sql(
CREATE TABLE tokens (
  id INTEGER PRIMARY KEY,
  hash BLOB NOT NULL UNIQUE,              -- SHA-256 of the token
  role INTEGER NOT NULL,                  -- v1.Role
  issued BLOB NOT NULL,                   -- v1.Note
  revoked BLOB                            -- v1.Note
) STRICT;

CREATE TABLE devices (
  id INTEGER PRIMARY KEY,
  device_id TEXT NOT NULL UNIQUE,
  name TEXT NOT NULL UNIQUE,
  secret_hash BLOB UNIQUE,                -- null once it is void
  token INTEGER NOT NULL REFERENCES tokens,  -- that enrolled it
  hello BLOB NOT NULL,                    -- v1.Hello, the newest
  once INTEGER NOT NULL,
  connected INTEGER NOT NULL DEFAULT 0,
  may_return INTEGER NOT NULL DEFAULT 0,  -- its agent connected, and has not said goodbye
  last_seen INTEGER NOT NULL,             -- when it last connected or disconnected
  state INTEGER NOT NULL DEFAULT 1,       -- v1.DeviceState
  paused TEXT NOT NULL DEFAULT '',        -- why its agent holds a task back
  last_tested INTEGER                     -- when it last finished a task
) STRICT;

CREATE TABLE device_log (
  id INTEGER PRIMARY KEY,
  device INTEGER NOT NULL REFERENCES devices,
  change BLOB NOT NULL                    -- v1.DeviceChange
) STRICT;
CREATE INDEX log_by_device ON device_log (device);

CREATE TABLE runs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  submission_key TEXT NOT NULL UNIQUE,
  lease_key TEXT NOT NULL,
  suite_name TEXT NOT NULL,
  state INTEGER NOT NULL,                 -- v1.RunState
  verdict INTEGER NOT NULL,               -- v1.Verdict
  submitted_at INTEGER NOT NULL,
  deadline INTEGER NOT NULL,
  finished_at INTEGER,
  tasks INTEGER NOT NULL DEFAULT 0,
  tasks_done INTEGER NOT NULL DEFAULT 0,
  waiting_for TEXT NOT NULL DEFAULT '',
  is_partial INTEGER NOT NULL,
  every INTEGER NOT NULL,                 -- the suite's period, or 0
  totals BLOB NOT NULL DEFAULT x'',       -- v1.Totals
  has_late_results INTEGER NOT NULL DEFAULT 0,  -- that its report has yet to take in
  pruned INTEGER NOT NULL DEFAULT 0       -- 0 whole, 1 being pruned, 2 pruned
) STRICT;
CREATE INDEX runs_by_suite ON runs (suite_name);
CREATE INDEX open_runs ON runs (id) WHERE state = 1;

CREATE TABLE suites (
  name TEXT PRIMARY KEY,
  latest_run INTEGER REFERENCES runs,     -- the newest that stands for it
  missed_runs INTEGER NOT NULL DEFAULT 0  -- since then, as far as they have been announced
) STRICT;

-- Apart from runs, whose rows are rewritten with every result.
CREATE TABLE run_documents (
  run INTEGER PRIMARY KEY REFERENCES runs,
  request BLOB NOT NULL,                  -- v1.SubmitRunRequest
  report BLOB                             -- v1.Report, once the run has ended
) STRICT;

CREATE TABLE run_cases (
  run INTEGER NOT NULL REFERENCES runs,
  case_index INTEGER NOT NULL,            -- in the suite
  case_id BLOB NOT NULL,
  known_answer BLOB NOT NULL,             -- empty if there is none
  PRIMARY KEY (run, case_index)
) STRICT, WITHOUT ROWID;

CREATE TABLE roster (
  run INTEGER NOT NULL REFERENCES runs,
  device INTEGER NOT NULL REFERENCES devices,
  hello BLOB NOT NULL,                    -- v1.Hello, the newest while the run was open
  state INTEGER NOT NULL,                 -- v1.DeviceState, likewise
  PRIMARY KEY (run, device)
) STRICT;

CREATE TABLE tasks (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs,
  device INTEGER NOT NULL REFERENCES devices,
  case_index INTEGER NOT NULL,
  variation_index INTEGER NOT NULL,
  round INTEGER NOT NULL DEFAULT 0,       -- 0 the suite's own, 1 a confirmation, more a probe
  state INTEGER NOT NULL DEFAULT 0,       -- 0 pending, 1 done, 2 abandoned, 3 withdrawn
  leases INTEGER NOT NULL DEFAULT 0,      -- granted so far; attempts count from 1
  failures INTEGER NOT NULL DEFAULT 0,
  interruptions INTEGER NOT NULL DEFAULT 0,
  slices INTEGER NOT NULL DEFAULT 0,      -- of its soak, that are done
  UNIQUE (run, device, case_index, variation_index, round)
) STRICT;
CREATE INDEX pending_tasks ON tasks (run, device, id) WHERE state = 0;

CREATE TABLE environments (
  id INTEGER PRIMARY KEY,
  hash BLOB NOT NULL UNIQUE,              -- SHA-256 of a canonical text
  environment BLOB NOT NULL               -- v1.Environment
) STRICT;

CREATE TABLE results (
  task INTEGER NOT NULL REFERENCES tasks,
  attempt INTEGER NOT NULL,
  environment INTEGER NOT NULL REFERENCES environments,
  outcome BLOB NOT NULL,                  -- v1.Outcome, without what other tables hold
  received_at INTEGER NOT NULL,
  PRIMARY KEY (task, attempt)
) STRICT, WITHOUT ROWID;

-- One for all the results, of any run, that have the digest.
CREATE TABLE transcripts (
  digest BLOB PRIMARY KEY,
  transcript BLOB NOT NULL                -- v1.Transcript
) STRICT;

CREATE TABLE timings (
  device INTEGER PRIMARY KEY REFERENCES devices,
  timings BLOB NOT NULL                   -- internal.PastTimings
) STRICT;

CREATE TABLE kept_outputs (
  run INTEGER NOT NULL REFERENCES runs,
  device INTEGER NOT NULL REFERENCES devices,
  case_index INTEGER NOT NULL,
  kept BLOB NOT NULL,                     -- v1.Kept
  PRIMARY KEY (run, device, case_index)
) STRICT;

CREATE TABLE inquiries (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs,
  case_index INTEGER NOT NULL,
  suspect INTEGER NOT NULL REFERENCES devices,  -- as the inquiry began
  peer INTEGER NOT NULL REFERENCES devices,
  outline BLOB NOT NULL,                  -- internal.Inquiry, with only what a verdict needs
  inquiry BLOB NOT NULL,                  -- internal.Inquiry
  UNIQUE (run, case_index, suspect, peer)
) STRICT;

-- Those that have not been answered.
CREATE TABLE probes (
  task INTEGER PRIMARY KEY REFERENCES tasks,
  inquiry INTEGER NOT NULL REFERENCES inquiries,
  is_for_suspect INTEGER NOT NULL,
  probe BLOB NOT NULL                     -- v1.Probe
) STRICT;

CREATE TABLE findings (
  number INTEGER PRIMARY KEY,             -- in the order in which they were first seen
  id TEXT NOT NULL UNIQUE,
  first_run INTEGER NOT NULL REFERENCES runs,
  last_run INTEGER NOT NULL REFERENCES runs,
  is_open INTEGER NOT NULL,
  inquiry INTEGER REFERENCES inquiries,   -- the one that explains it
  finding BLOB NOT NULL                   -- v1.Finding
) STRICT;
CREATE INDEX findings_by_first_run ON findings (first_run);
CREATE INDEX findings_by_state ON findings (is_open);

-- An approval holds for the runs that are submitted after it, and before it is undone.
CREATE TABLE approvals (
  id INTEGER PRIMARY KEY,
  run INTEGER REFERENCES runs,            -- null for an import
  after_run INTEGER NOT NULL,
  undone_after_run INTEGER,
  approval BLOB NOT NULL                  -- v1.Approval
) STRICT;

CREATE TABLE baselines (
  case_id BLOB NOT NULL,
  group_name TEXT NOT NULL,               -- empty where all results must agree
  approval INTEGER NOT NULL REFERENCES approvals,
  digest BLOB NOT NULL,
  case_name TEXT NOT NULL,
  PRIMARY KEY (case_id, group_name, approval)
) STRICT, WITHOUT ROWID;

-- Users' own tensors.
CREATE TABLE uploads (
  hash BLOB PRIMARY KEY,                  -- SHA-256 of the file
  size INTEGER NOT NULL,
  held INTEGER NOT NULL,                  -- equal to size once it is whole and checked
  offered_at INTEGER NOT NULL             -- when a submitter last sent or asked about it
) STRICT;

CREATE TABLE upload_chunks (
  hash BLOB NOT NULL REFERENCES uploads,
  start INTEGER NOT NULL,
  data BLOB NOT NULL,
  PRIMARY KEY (hash, start)
) STRICT;

-- The transcripts and uploads that each run needs.
CREATE TABLE uses (
  hash BLOB NOT NULL,
  run INTEGER NOT NULL REFERENCES runs,
  PRIMARY KEY (hash, run)
) STRICT, WITHOUT ROWID;

-- These two are written when a run ends, and outlast its results.
CREATE TABLE case_history (
  case_id BLOB NOT NULL,
  run INTEGER NOT NULL REFERENCES runs,
  summary BLOB NOT NULL,                  -- v1.CaseRun
  PRIMARY KEY (case_id, run)
) STRICT, WITHOUT ROWID;

CREATE TABLE device_history (
  device INTEGER NOT NULL REFERENCES devices,
  run INTEGER NOT NULL REFERENCES runs,
  environment INTEGER REFERENCES environments,
  summary BLOB NOT NULL,                  -- v1.DeviceRun, without its environment
  PRIMARY KEY (device, run)
) STRICT, WITHOUT ROWID;

CREATE TABLE events (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  at INTEGER NOT NULL,
  event BLOB NOT NULL                     -- v1.Event
) STRICT;

CREATE TABLE webhooks (
  hash BLOB PRIMARY KEY,                  -- SHA-256 of its URL, which is a secret
  last_event INTEGER NOT NULL             -- that it has taken
) STRICT;
)sql";

constexpr std::string_view kToFormat2 = R"sql(
-- What the coordinator's recomputation showed. It outlasts the run.
CREATE TABLE proofs (
  case_id BLOB NOT NULL,
  digest BLOB NOT NULL,
  is_refuted INTEGER NOT NULL,            -- else it was upheld
  run INTEGER NOT NULL REFERENCES runs,   -- the last that showed it
  PRIMARY KEY (case_id, digest)
) STRICT, WITHOUT ROWID;

ALTER TABLE devices ADD expired INTEGER NOT NULL DEFAULT 0;
-- The last task of a backup from which the open run was restored.
ALTER TABLE runs ADD last_restored_task INTEGER NOT NULL DEFAULT 0;

CREATE TABLE run_notes (
  run INTEGER PRIMARY KEY REFERENCES runs,
  left_out BLOB NOT NULL,                 -- internal.LeftOut
  announced BLOB NOT NULL DEFAULT x''     -- internal.Announced, until the run has its report
) STRICT;
INSERT INTO run_notes (run, left_out) SELECT id, x'' FROM runs;

ALTER TABLE findings ADD waived_until INTEGER;
CREATE INDEX waived_findings ON findings (waived_until) WHERE waived_until IS NOT NULL;

-- Reruns and probes come first.
DROP INDEX pending_tasks;
CREATE INDEX pending_tasks ON tasks (run, device, round = 0, id) WHERE state = 0;
)sql";

constexpr std::array kMigrations = {Migration{kFirstSchema},
                                    Migration{kToFormat2, ConvertToFormat2}};

}  // namespace

std::span<const Migration> Migrations() { return kMigrations; }

void Migrate(Database& database, const Path& path, std::span<const Migration> migrations) {
  const bool is_empty = database.Integer("SELECT count(*) FROM sqlite_schema") == 0;
  if (!is_empty && database.Integer("PRAGMA application_id") != kApplicationId) {
    throw BadInput(path.string(), ": is not a reprofarm database; choose another --data folder");
  }
  const int64_t version = database.Integer("PRAGMA user_version").value_or(0);
  if (version < 0 || version > std::ssize(migrations)) {
    throw BadInput(path.string(), ": has format ", version, ", and this release knows up to ",
                   migrations.size(), "; use a newer reprofarm");
  }
  if (version == std::ssize(migrations)) return;
  if (version > 0) {
    const Path copy = Cat(path.string(), ".format-", version);
    LogInfo("saving the database as ", copy.string(), " before it is migrated");
    database.CopyTo(copy);
  }
  database.Transact([&] {
    for (const Migration& migration : migrations.subspan(version)) {
      database.ExecuteScript(std::string(migration.sql));
      if (migration.convert != nullptr) migration.convert(database);
    }
    database.ExecuteScript(Cat("PRAGMA application_id = ", kApplicationId,
                               "; PRAGMA user_version = ", migrations.size()));
  });
}

}  // namespace reprofarm
