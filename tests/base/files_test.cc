#include "base/system/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <thread>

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

TEST(FilesTest, RefusesANamedPipeThatGetsNoWriter) {
  const TemporaryFolder folder;
  const Path path = folder.path() / "pipe";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { ReadFile(path, 10); }),
              HasSubstr("no program opened it for writing"));
}

TEST(FilesTest, ReadsANamedPipeWhoseWriterComesLate) {
  const TemporaryFolder folder;
  const Path path = folder.path() / "pipe";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  for (const std::string_view text : {"late", ""}) {
    const std::jthread writer([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      WriteFile(path, {text});
    });
    EXPECT_EQ(ReadFile(path, 10), text);
  }
}

TEST(FilesTest, ReadsAnUnnamedPipeWhoseWriterHasGone) {
  for (const std::string_view text : {"gone", ""}) {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const Descriptor reader(ends[0]);
    ASSERT_EQ(write(Descriptor(ends[1]).get(), text.data(), text.size()), std::ssize(text));
    EXPECT_EQ(ReadFile(Cat("/dev/fd/", reader.get()), 10), text);
  }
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
