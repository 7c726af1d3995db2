#include "base/system/files.h"

#include "tests/support.h"

namespace reprofarm {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

TEST(FilesTest, ReplacesAFileThroughALinkAndLeavesNothingElse) {
  const TemporaryFolder folder;
  WriteFile(folder.path() / "real", {"old"});
  fs::create_symlink("real", folder.path() / "link");
  WriteFile(folder.path() / "link", {"ne", "w"}, Access::kOwner);
  EXPECT_EQ(ReadFile(folder.path() / "real", 10), "new");
  EXPECT_EQ(fs::status(folder.path() / "real").permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 2);
}

TEST(FilesTest, ReportsAFullDisk) {
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [] { WriteFile("/dev/full", {"x"}); }),
              HasSubstr("No space left"));
}

TEST(FilesTest, StopsReadingAtTheLimit) {
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [] { ReadFile("/dev/zero", 1000); }),
              HasSubstr("limit of 1000"));
}

TEST(FilesTest, ReportsAFileThatShrinksWhileItIsRead) {
  const TemporaryFolder folder;
  WriteFile(folder.path() / "file", {"0123456789"});
  const InputFile file(folder.path() / "file");
  fs::resize_file(file.path(), 4);
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { file.Read(0, file.size()); }),
              HasSubstr("became shorter"));
}

TEST(FilesTest, AFolderHasOneHolderAtATime) {
  const TemporaryFolder folder;
  const auto lock = [&] { return LockFolder(folder.path() / "a" / "b", "agent"); };
  {
    const Descriptor held = lock();
    EXPECT_THAT(MessageOf(ErrorKind::kInUse, lock), HasSubstr("another agent"));
  }
  EXPECT_GE(lock().get(), 0);
}

}  // namespace
}  // namespace reprofarm
