// The database's tables, as a list of migrations from one format to the next.
#pragma once

#include <span>
#include <string_view>

#include "coordinator/store/database.h"

namespace reprofarm {

struct Migration {
  std::string_view sql;
  void (*convert)(Database&) = nullptr;  // Runs after the SQL, to rewrite stored messages.
};

// Entry i takes a database from version i to version i + 1. A released entry never changes.
std::span<const Migration> Migrations();

// Applies the migrations that the database lacks, all or none, after saving a copy as
// `path`.format-N. Throws ErrorKind::kBadInput, naming `path`, for another program's database or a
// newer release's.
void Migrate(Database& database, const Path& path,
             std::span<const Migration> migrations = Migrations());

}  // namespace reprofarm
