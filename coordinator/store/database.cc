#include "coordinator/store/database.h"

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>

#include "base/error.h"

namespace reprofarm {
namespace {

constexpr int kBusyTimeoutMilliseconds = 10'000;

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
std::string Row::Bytes(int column) const { return statement_.getColumn(column).getString(); }

Database::Database(const Path& path, Mode mode) : mode_(mode) {
  const int flags =
      mode == Mode::kWriter ? SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE : SQLite::OPEN_READONLY;
  try {
    connection_ =
        std::make_unique<SQLite::Database>(path.string(), flags, kBusyTimeoutMilliseconds);
    if (mode == Mode::kReader) return;
    if (connection_->execAndGet("PRAGMA journal_mode = WAL").getString() != "wal") {
      throw BadInput(path.string(), ": cannot use a write-ahead log here; choose a local disk");
    }
    connection_->exec("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON");
  } catch (const SQLite::Exception& error) {
    throw BadInput(path.string(), ": cannot open the database: ", error.what());
  }
}

Database::~Database() = default;

void Database::ForEachRow(const char* sql, Parameters parameters,
                          const std::function<void(Row)>& visit) {
  std::unique_ptr<SQLite::Statement>& cached = statements_[sql];
  if (cached == nullptr) cached = std::make_unique<SQLite::Statement>(*connection_, sql);
  // A statement that is not reset holds its snapshot, and the log then grows without end.
  const auto reset = [](SQLite::Statement* statement) { statement->tryReset(); };
  const std::unique_ptr<SQLite::Statement, decltype(reset)> statement(cached.get());
  int index = 0;
  for (const Parameter& parameter : parameters) std::visit(Binder{*statement, ++index}, parameter);
  while (statement->executeStep()) visit(Row(*statement));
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
    connection_->tryExec("ROLLBACK");  // Some failures have already done so.
    throw;
  }
}

}  // namespace reprofarm
