#include "model/checkpoint/file_hash.h"

#include <fstream>
#include <thread>

#include "tests/support.h"

namespace reprofarm {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::HasSubstr;

class FileHashTest : public testing::Test {
 protected:
  // Keeps the inode, as an editor of one byte would.
  static void Overwrite(const Path& path, std::string_view contents) {
    std::ofstream(path) << contents;
  }

  void Rest() const { std::this_thread::sleep_for(2 * cache.rest); }

  // Checks the hash, and says whether the file had to be read for it.
  bool Reads(const Path& path) const {
    bool has_read = false;
    const Progress note = [&](std::string_view, int64_t, int64_t) { has_read = true; };
    EXPECT_EQ(CachedFileHash(InputFile(path), note, cache), Sha256::Of(ReadFile(path, 1 << 24)));
    return has_read;
  }

  void SetUp() override {
    Overwrite(file, "weights");
    Rest();
  }

  TemporaryFolder folder;
  Path file = folder.path() / "file";
  HashCache cache{.folder = folder.path() / "cache", .rest = 20ms};
};

TEST_F(FileHashTest, ReadsAFileOnceUnderAnyOfItsLinks) {
  Overwrite(file, std::string(9 << 20, 'x') + "end");
  fs::create_symlink("file", folder.path() / "link");
  Rest();
  EXPECT_TRUE(Reads(file));
  EXPECT_FALSE(Reads(file));
  EXPECT_FALSE(Reads(folder.path() / "link"));
}

TEST_F(FileHashTest, NoticesAChangeThatKeepsTheSizeAndTheModificationTime) {
  EXPECT_TRUE(Reads(file));
  const auto time = fs::last_write_time(file);
  Overwrite(file, "WEIGHTS");
  fs::last_write_time(file, time);
  EXPECT_TRUE(Reads(file));
}

TEST_F(FileHashTest, DoesNotRememberAFileThatHasJustChanged) {
  cache.rest = 1h;
  fs::last_write_time(file, fs::file_time_type::clock::now() - 24h);
  EXPECT_TRUE(Reads(file));
  EXPECT_TRUE(Reads(file));
}

TEST_F(FileHashTest, FailsIfTheFileChangesMeanwhile) {
  const Progress meddle = [&](std::string_view, int64_t, int64_t) { Overwrite(file, "WEIGHTS"); };
  EXPECT_THAT(
      MessageOf(ErrorKind::kBadInput, [&] { CachedFileHash(InputFile(file), meddle, cache); }),
      HasSubstr("changed while it was being hashed"));
  EXPECT_TRUE(Reads(file));
}

TEST_F(FileHashTest, FailsIfTheFileGrewSinceItWasOpened) {
  const InputFile opened(file);
  Overwrite(file, "weights and more");
  Rest();
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { CachedFileHash(opened, NoProgress, cache); }),
              HasSubstr("changed"));
  EXPECT_TRUE(Reads(file));
}

TEST_F(FileHashTest, TheHashOfAReplacedFileIsNotTakenForItsSuccessors) {
  const InputFile opened(file);
  WriteFile(file, {"WEIGHTS"});
  Rest();
  EXPECT_EQ(CachedFileHash(opened, NoProgress, cache), Sha256::Of("weights"));
  EXPECT_TRUE(Reads(file));
}

TEST_F(FileHashTest, RepairsADamagedEntry) {
  EXPECT_TRUE(Reads(file));
  const Path entry = fs::directory_iterator(cache.folder)->path();
  std::string flipped = ReadFile(entry, 1000);
  flipped.front() ^= 1;
  for (const std::string& damaged : {flipped, flipped.substr(0, 40), std::string()}) {
    Overwrite(entry, damaged);
    EXPECT_TRUE(Reads(file));
    EXPECT_FALSE(Reads(file));
  }
}

TEST_F(FileHashTest, WorksWithACacheThatCannotBeWritten) {
  for (const Path& unusable : {file / "cache", Path()}) {
    cache.folder = unusable;
    EXPECT_TRUE(Reads(file));
    EXPECT_TRUE(Reads(file));
  }
}

TEST_F(FileHashTest, DropsTheEntryThatWasUsedLongestAgo) {
  cache.max_entries = 2;
  const Path second = folder.path() / "second";
  const Path third = folder.path() / "third";
  Overwrite(second, "2");
  Overwrite(third, "3");
  for (const Path& path : {file, second, file, third}) {
    Rest();
    Reads(path);
  }
  EXPECT_EQ(std::distance(fs::directory_iterator(cache.folder), {}), 2);
  EXPECT_FALSE(Reads(file));
  EXPECT_FALSE(Reads(third));
  EXPECT_TRUE(Reads(second));
}

}  // namespace
}  // namespace reprofarm
