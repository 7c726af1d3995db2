#include "model/checkpoint/locate.h"

#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(LocateTest, FindsAModelByTheEndOfItsName) {
  const TemporaryFolder root;
  PutFile(root.path() / "llama" / "config.json", "{}");
  for (const char* name : {"llama", "org/llama", "/home/submitter/models/llama"}) {
    EXPECT_THAT(FindCheckpoints(name, {root.path()}, "main"), ElementsAre(root.path() / "llama"))
        << name;
  }
  EXPECT_THAT(FindCheckpoints("org/llama", {root.path() / "llama" / ""}, "main"),
              testing::SizeIs(1));
  EXPECT_THAT(FindCheckpoints("org/other", {root.path() / "llama"}, "main"), IsEmpty());
}

TEST(LocateTest, NeverLeavesItsRoots) {
  const TemporaryFolder folder;
  PutFile(folder.path() / "secret" / "config.json", "{}");
  PutFile(folder.path() / "allowed" / "a" / "file", "");
  for (const std::string& name : {(folder.path() / "secret").string(), std::string("../secret"),
                                  std::string("a/../../secret"), std::string("..\0/secret", 10)}) {
    EXPECT_THAT(FindCheckpoints(name, {folder.path() / "allowed"}, "main"), IsEmpty()) << name;
  }
}

TEST(LocateTest, PrefersTheMainSnapshotOfAHubCache) {
  const TemporaryFolder cache;
  const Path repository = cache.path() / "models--org--llama";
  PutFile(repository / "snapshots" / "aaa" / "config.json", "{}");
  PutFile(repository / "snapshots" / "bbb" / "config.json", "{}");
  PutFile(repository / "snapshots" / "ccc" / "README.md", "");
  PutFile(repository / "refs" / "main", "bbb");
  EXPECT_THAT(FindCheckpoints("org/llama", {cache.path()}, "main"),
              ElementsAre(repository / "snapshots" / "bbb", repository / "snapshots" / "aaa"));
  EXPECT_TRUE(IsSnapshotOf(repository / "snapshots" / "aaa", "aaa"));
  EXPECT_FALSE(IsSnapshotOf(repository / "snapshots" / "aaa", "main"));
  EXPECT_FALSE(IsSnapshotOf(repository / "snapshots" / "bbb", "../refs/main"));
}

}  // namespace
}  // namespace reprofarm
