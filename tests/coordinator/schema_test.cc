#include "coordinator/store/schema.h"

#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::HasSubstr;

class SchemaTest : public testing::Test {
 protected:
  Database& database() { return database_; }
  Path path() const { return folder_.path() / "farm.db"; }

  // Migrates to the current schema and then through `later`.
  void MigrateThrough(const std::vector<std::string_view>& later) {
    std::vector<Migration> migrations(Migrations().begin(), Migrations().end());
    for (const std::string_view sql : later) migrations.push_back({sql});
    Migrate(database_, path(), migrations);
  }

 private:
  TemporaryFolder folder_;
  Database database_{path(), Database::Mode::kWriter};
};

TEST_F(SchemaTest, AMigrationRunsOnceAndKeepsTheRows) {
  MigrateThrough({});
  database().Execute("INSERT INTO tokens (hash, role, issued) VALUES (x'01', 1, x'')");
  for (int i = 0; i < 2; ++i) MigrateThrough({"ALTER TABLE tokens ADD uses INTEGER DEFAULT 7"});
  EXPECT_EQ(database().Integer("SELECT uses FROM tokens"), 7);
}

TEST_F(SchemaTest, AMigrationTakesABackupFirst) {
  MigrateThrough({});
  database().Execute("INSERT INTO suites (name) VALUES ('nightly')");
  MigrateThrough({"DELETE FROM suites"});
  Database copy(Cat(path().string(), ".format-", Migrations().size()), Database::Mode::kWriter);
  EXPECT_EQ(copy.Integer("SELECT count(*) FROM suites"), 1);
  EXPECT_EQ(copy.Integer("PRAGMA user_version"), std::ssize(Migrations()));
}

TEST_F(SchemaTest, AFailedMigrationLeavesTheDatabaseAsItWas) {
  MigrateThrough({});
  EXPECT_ANY_THROW(MigrateThrough({"DROP TABLE tokens", "not SQL"}));
  EXPECT_EQ(database().Integer("SELECT count(*) FROM tokens"), 0);
  EXPECT_EQ(database().Integer("PRAGMA user_version"), std::ssize(Migrations()));
}

TEST_F(SchemaTest, RefusesANewerReleasesDatabase) {
  MigrateThrough({"CREATE TABLE later (a)"});
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { MigrateThrough({}); }),
              HasSubstr("newer reprofarm"));
}

TEST_F(SchemaTest, RefusesAnotherProgramsDatabase) {
  database().ExecuteScript("CREATE TABLE recipes (a)");
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { MigrateThrough({}); }),
              HasSubstr("not a reprofarm database"));
}

TEST_F(SchemaTest, CommitsAreSyncedToTheDisk) {
  constexpr int kFull = 2;
  EXPECT_EQ(database().Integer("PRAGMA synchronous"), kFull);
}

}  // namespace
}  // namespace reprofarm
