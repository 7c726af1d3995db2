#include "coordinator/store/schema.h"

#include <array>

#include "base/error.h"

namespace reprofarm {
namespace {

constexpr int64_t kApplicationId = 0x5246524D;  // "RFRM"

// Times are Unix milliseconds. A blob with a message's name beside it is that message, serialised.
constexpr std::string_view kFirstSchema = R"sql(
CREATE TABLE tokens (
  hash BLOB PRIMARY KEY,                  -- SHA-256 of the token
  role INTEGER NOT NULL,                  -- Role
  issued_at INTEGER NOT NULL
) STRICT;

CREATE TABLE devices (
  id INTEGER PRIMARY KEY,
  device_id TEXT NOT NULL UNIQUE,
  name TEXT NOT NULL UNIQUE,
  secret_hash BLOB NOT NULL,
  hello BLOB NOT NULL,                    -- v1.Hello, the newest
  once INTEGER NOT NULL,
  connected INTEGER NOT NULL DEFAULT 0,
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
  waiting_for TEXT NOT NULL DEFAULT ''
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
  UNIQUE (run, device, case_index, variation_index, round)
) STRICT;
CREATE INDEX pending_tasks ON tasks (device, run, id) WHERE state = 0;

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

-- The last few comparable timings of a case's first variation.
CREATE TABLE timings (
  device INTEGER NOT NULL REFERENCES devices,
  case_id BLOB NOT NULL,
  limits TEXT NOT NULL,                   -- the variation, the power limit and the threads
  run INTEGER NOT NULL REFERENCES runs,
  nanoseconds INTEGER NOT NULL,
  PRIMARY KEY (device, case_id, limits, run)
) STRICT, WITHOUT ROWID;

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
  is_open INTEGER NOT NULL,
  inquiry INTEGER REFERENCES inquiries,   -- the one that explains it
  finding BLOB NOT NULL                   -- v1.Finding
) STRICT;

-- An approval holds for the runs that are submitted after it, and before it is undone.
CREATE TABLE approvals (
  id INTEGER PRIMARY KEY,
  after_run INTEGER NOT NULL,
  undone_after_run INTEGER,
  approval BLOB NOT NULL                  -- v1.Approval
) STRICT;

CREATE TABLE baselines (
  case_id BLOB NOT NULL,
  group_name TEXT NOT NULL,               -- empty where all results must agree
  approval INTEGER NOT NULL REFERENCES approvals,
  digest BLOB NOT NULL,
  PRIMARY KEY (case_id, group_name, approval)
) STRICT, WITHOUT ROWID;

-- Users' own tensors.
CREATE TABLE uploads (
  hash BLOB PRIMARY KEY,                  -- SHA-256 of the file
  size INTEGER NOT NULL,
  held INTEGER NOT NULL                   -- equal to size once it is whole and checked
) STRICT;

CREATE TABLE upload_chunks (
  hash BLOB NOT NULL REFERENCES uploads,
  start INTEGER NOT NULL,
  data BLOB NOT NULL,
  PRIMARY KEY (hash, start)
) STRICT;
)sql";

constexpr std::array kMigrations = {kFirstSchema};

}  // namespace

std::span<const std::string_view> Migrations() { return kMigrations; }

void Migrate(Database& database, const Path& path, std::span<const std::string_view> migrations) {
  database.Transact([&] {
    const bool is_empty = database.Integer("SELECT count(*) FROM sqlite_schema") == 0;
    if (!is_empty && database.Integer("PRAGMA application_id") != kApplicationId) {
      throw BadInput(path.string(), ": is not a reprofarm database; choose another --data folder");
    }
    const int64_t version = database.Integer("PRAGMA user_version").value_or(0);
    if (version < 0 || version > std::ssize(migrations)) {
      throw BadInput(path.string(), ": has format ", version, ", and this release knows up to ",
                     migrations.size(), "; use a newer reprofarm");
    }
    for (const std::string_view migration : migrations.subspan(version)) {
      database.ExecuteScript(std::string(migration));
    }
    database.ExecuteScript(Cat("PRAGMA application_id = ", kApplicationId,
                               "; PRAGMA user_version = ", migrations.size()));
  });
}

}  // namespace reprofarm
