#include "agent/supervisor/spool.h"

#include "tests/support.h"

namespace reprofarm {
namespace {

v1::Result ResultOfTask(int64_t task) {
  v1::Result result;
  result.mutable_lease()->set_run_key("../key");
  result.mutable_lease()->set_task(task);
  result.mutable_outcome()->add_digests()->set_digest("a digest");
  return result;
}

Path OnlyFile(const Path& folder) { return std::filesystem::directory_iterator(folder)->path(); }

TEST(SpoolTest, KeepsAResultUntilItIsRemoved) {
  const TemporaryFolder folder;
  Spool spool(folder.path());
  spool.Add(ResultOfTask(1));
  spool.Add(ResultOfTask(2));
  spool.Remove(ResultOfTask(1).lease());
  const Spool reopened(folder.path());
  ASSERT_EQ(reopened.results().size(), 1);
  EXPECT_EQ(reopened.results().begin()->second.SerializeAsString(),
            ResultOfTask(2).SerializeAsString());
}

TEST(SpoolTest, KeepsARefusedResultButSendsItNoMore) {
  const TemporaryFolder folder;
  Spool spool(folder.path());
  spool.Add(ResultOfTask(1));
  spool.SetAside(ResultOfTask(1).lease());
  EXPECT_TRUE(spool.results().empty());
  EXPECT_TRUE(Spool(folder.path()).results().empty());
  EXPECT_EQ(OnlyFile(folder.path()).extension(), ".refused");
}

TEST(SpoolTest, NeverSendsAFileThatIsTornOrChangedAnywhere) {
  const TemporaryFolder folder;
  Spool(folder.path()).Add(ResultOfTask(1));
  const Path file = OnlyFile(folder.path());
  const std::string whole = ReadFile(file, 1000);
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] ^= 1;
    for (const std::string& damaged : {whole.substr(0, i), changed}) {
      PutFile(file, damaged);
      ASSERT_TRUE(Spool(folder.path()).results().empty()) << "byte " << i;
      ASSERT_EQ(OnlyFile(folder.path()).extension(), ".damaged");
    }
  }
}

}  // namespace
}  // namespace reprofarm
