// One SQLite connection with cached statements, for one thread at a time.
//
// A failure of SQLite or of the disk throws a DatabaseFailure. The whole transaction must then be
// rolled back, and nothing in it acknowledged.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>

#include "base/system/files.h"
#include "coordinator/store/clock.h"

namespace SQLite {  // NOLINT(readability-identifier-naming): the library's own name.
class Database;
class Statement;
}  // namespace SQLite

namespace reprofarm {

class DatabaseFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Blob {
  std::string bytes;
};

using Parameter = std::variant<std::nullptr_t, int64_t, std::string, Blob, Time>;
using Parameters = std::initializer_list<Parameter>;

inline Parameter OrNull(std::optional<int64_t> value) {
  return value ? Parameter(*value) : Parameter(nullptr);
}

class Row {
 public:
  explicit Row(SQLite::Statement& statement) : statement_(statement) {}

  bool IsNull(int column) const;
  int64_t Integer(int column) const;
  // These read a text or a blob. The view lasts as long as the row.
  std::string_view View(int column) const;
  std::string Bytes(int column) const { return std::string(View(column)); }
  Time TimeAt(int column) const { return Time(Duration(Integer(column))); }

  template <typename Message>
  Message Parse(int column) const {
    Message message;
    ParseInto(column, message);
    return message;
  }

  void ParseInto(int column, auto& message) const {
    const std::string_view bytes = View(column);
    if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
      throw std::runtime_error("a stored row is damaged");
  }

 private:
  SQLite::Statement& statement_;
};

class Database {
 public:
  // Only one connection may write or checkpoint: before 3.51.3, SQLite can lose commits if two do.
  enum class Mode { kWriter, kReader };

  Database(const Path& path, Mode mode);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  // `sql` must be a constant: its address is the key of the cache.
  void ForEachRow(const char* sql, Parameters parameters, const std::function<void(Row)>& visit);
  // The first column of the first row, if there is one.
  std::optional<int64_t> Integer(const char* sql, Parameters parameters = {});
  // Returns how many rows it changed.
  int64_t Execute(const char* sql, Parameters parameters = {});
  void ExecuteScript(const std::string& sql);

  // Runs `work` in a transaction, which is rolled back if it throws. The writer's commit is on the
  // disk when this returns; a reader sees one snapshot.
  void Transact(const std::function<void()>& work);

  // Inside a transaction, takes back what `work` wrote if it throws.
  void AllOrNothing(const std::function<void()>& work);
  // How many rows were changed since the connection was opened, even if they were rolled back.
  int64_t CountChanges() const;

  // Writes one snapshot as a database of its own, which appears once it is checked and on the disk.
  // Call it outside a transaction. Throws ErrorKind::kBadInput.
  void CopyTo(const Path& target);

 private:
  void LimitLog();

  Mode mode_;
  Path log_;
  std::chrono::steady_clock::time_point next_log_check_;
  std::unique_ptr<SQLite::Database> connection_;
  std::unordered_map<const char*, std::unique_ptr<SQLite::Statement>> statements_;
};

}  // namespace reprofarm
