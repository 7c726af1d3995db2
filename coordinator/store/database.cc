#include "coordinator/store/database.h"

#include <SQLiteCpp/Backup.h>
#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>
#include <sqlite3.h>

#include "base/error.h"

namespace reprofarm {
namespace {

constexpr int kBusyTimeoutMilliseconds = 10'000;
constexpr int64_t kLogLimitBytes = int64_t{256} << 20;

struct Binder {
  SQLite::Statement& statement;
  int index;

  void operator()(std::nullptr_t) const { statement.bind(index); }
  void operator()(int64_t value) const { statement.bind(index, value); }
  void operator()(const std::string& text) const { statement.bind(index, text); }
  void operator()(Time time) const { (*this)(int64_t{time.time_since_epoch().count()}); }
  void operator()(const Blob& blob) const {
    statement.bind(index, blob.bytes.data(), static_cast<int>(blob.bytes.size()));
  }
};

}  // namespace

bool Row::IsNull(int column) const { return statement_.isColumnNull(column); }
int64_t Row::Integer(int column) const { return statement_.getColumn(column).getInt64(); }

std::string_view Row::View(int column) const {
  const SQLite::Column value = statement_.getColumn(column);
  const auto* bytes = static_cast<const char*>(value.getBlob());
  return bytes == nullptr ? "" : std::string_view(bytes, value.getBytes());
}

Database::Database(const Path& path, Mode mode) : mode_(mode), log_(path.string() + "-wal") {
  const int flags =
      SQLITE_OPEN_NOMUTEX |
      (mode == Mode::kWriter ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY);
  try {
    connection_ =
        std::make_unique<SQLite::Database>(path.string(), flags, kBusyTimeoutMilliseconds);
    if (mode == Mode::kReader) return;
    if (connection_->execAndGet("PRAGMA journal_mode = WAL").getString() != "wal") {
      throw BadInput(path.string(), ": cannot use a write-ahead log here; choose a local disk");
    }
    // The cache holds a page of each index for each of some thousand devices. Rarer checkpoints
    // write those pages less often.
    connection_->exec(
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;"
        " PRAGMA cache_size = -65536; PRAGMA wal_autocheckpoint = 16384");
  } catch (const SQLite::Exception& error) {
    throw BadInput(path.string(), ": cannot open the database: ", error.what());
  }
}

Database::~Database() = default;

void Database::ForEachRow(const char* sql, Parameters parameters,
                          const std::function<void(Row)>& visit) {
  std::unique_ptr<SQLite::Statement>& cached = statements_[sql];
  try {
    if (cached == nullptr) cached = std::make_unique<SQLite::Statement>(*connection_, sql);
    // A statement that is not reset holds its snapshot, and the log then grows without end.
    const auto reset = [](SQLite::Statement* statement) { statement->tryReset(); };
    const std::unique_ptr<SQLite::Statement, decltype(reset)> statement(cached.get());
    int index = 0;
    for (const Parameter& parameter : parameters)
      std::visit(Binder{*statement, ++index}, parameter);
    while (statement->executeStep()) visit(Row(*statement));
  } catch (const SQLite::Exception& error) {
    // These two are about one statement's values, and leave the transaction as it was.
    const int code = error.getErrorCode();
    if (code != SQLITE_CONSTRAINT && code != SQLITE_TOOBIG) throw DatabaseFailure(error.what());
    throw Error(ErrorKind::kInternal, "the database refused a row: ", error.what());
  }
}

std::optional<int64_t> Database::Integer(const char* sql, Parameters parameters) {
  std::optional<int64_t> value;
  ForEachRow(sql, parameters, [&](Row row) { value = value.value_or(row.Integer(0)); });
  return value;
}

int64_t Database::Execute(const char* sql, Parameters parameters) {
  ForEachRow(sql, parameters, [](Row) {});
  return connection_->getChanges();
}

void Database::ExecuteScript(const std::string& sql) { connection_->exec(sql); }

void Database::Transact(const std::function<void()>& work) {
  Execute(mode_ == Mode::kWriter ? "BEGIN IMMEDIATE" : "BEGIN");
  try {
    work();
    Execute("COMMIT");
  } catch (...) {
    connection_->tryExec("ROLLBACK");  // Some failures have already rolled back.
    throw;
  }
  if (mode_ == Mode::kWriter) LimitLog();
}

void Database::AllOrNothing(const std::function<void()>& work) {
  Execute("SAVEPOINT part");
  try {
    work();
  } catch (const DatabaseFailure&) {
    throw;
  } catch (...) {
    Execute("ROLLBACK TO part");
    Execute("RELEASE part");
    throw;
  }
  Execute("RELEASE part");
}

int64_t Database::CountChanges() const { return sqlite3_total_changes64(connection_->getHandle()); }

// Overlapping readers keep the write-ahead log growing, unless the writer waits for them.
void Database::LimitLog() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_log_check_) return;
  next_log_check_ = now + std::chrono::seconds(5);
  std::error_code missing;
  if (std::filesystem::file_size(log_, missing) < kLogLimitBytes || missing) return;
  constexpr int kWaitMilliseconds = 500;
  connection_->setBusyTimeout(kWaitMilliseconds);
  connection_->tryExec("PRAGMA wal_checkpoint(TRUNCATE)");
  connection_->setBusyTimeout(kBusyTimeoutMilliseconds);
}

void Database::CopyTo(const Path& target) {
  const Path partial = target.string() + ".partial";
  std::error_code ignored;
  try {
    std::filesystem::remove(partial);
    WriteFile(partial, {}, Access::kOwner);  // SQLite would make it readable by others.
    {
      SQLite::Database copy(partial.string(), SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
      copy.exec("PRAGMA journal_mode = OFF");
      // It copies in one step, since another connection's write would make it start again.
      if (SQLite::Backup(copy, *connection_).executeStep() != SQLITE_DONE) {
        throw std::runtime_error("the database is locked");
      }
      const std::string verdict = copy.execAndGet("PRAGMA quick_check(1)").getString();
      if (verdict != "ok") throw std::runtime_error("the database is damaged: " + verdict);
    }
    GrowingFile(partial).MoveTo(target);
    SyncFolder(target.parent_path());
  } catch (const std::exception& error) {
    std::filesystem::remove(partial, ignored);
    throw BadInput(target.string(), ": cannot copy the database there: ", error.what());
  }
}

}  // namespace reprofarm
