// Files and descriptors. A failure throws ErrorKind::kBadInput with the path and the cause.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace reprofarm {

using Path = std::filesystem::path;

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_;
};

// A regular file, read by copying: a mapping would kill the process if the file shrank.
class InputFile {
 public:
  explicit InputFile(Path path);

  const Path& path() const { return path_; }
  int64_t size() const { return size_; }
  std::string Read(int64_t offset, int64_t count) const;

  // The open file's device, inode, size and times as they are now, as one line of text. A write
  // changes it, unless it falls in the same tick of the file system's clock as the one before.
  std::string Version() const;
  // The later of the times at which its contents and its inode last changed.
  std::chrono::system_clock::time_point LastChanged() const;
  // Whether size(), which dates from the opening, is no longer true.
  bool WasResized() const;

 private:
  Path path_;
  Descriptor descriptor_;
  int64_t size_ = 0;
};

// kEveryone leaves the choice to the umask, and kOwner holds whatever that is.
enum class Access { kEveryone, kOwner };

// A file that is written at its end, and is created if it is missing.
class GrowingFile {
 public:
  explicit GrowingFile(Path path, Access access = Access::kEveryone);

  int64_t size() const { return size_; }
  void Append(std::string_view bytes);
  void Clear();
  // Renames it once its contents are on the disk. Nothing may be written afterwards.
  void MoveTo(const Path& target);

 private:
  Path path_;
  Descriptor descriptor_;
  int64_t size_ = 0;
};

// False also where the path cannot be looked at.
bool Exists(const Path& path);

// Reads a file or a pipe, and refuses one of more than `limit` bytes.
std::string ReadFile(const Path& path, int64_t limit);

// Replaces a file with the concatenation of `parts`. After a crash it holds the old contents or the
// new; once this returns, the new are on the disk. A device or a pipe is written to instead.
void WriteFile(const Path& path, std::initializer_list<std::string_view> parts,
               Access access = Access::kEveryone);

// Puts the names in a folder on the disk.
void SyncFolder(const Path& folder);

// Fails now, and not after long work, if WriteFile would have nowhere to write.
void CheckWritable(const Path& path);

// Creates the folder, and those above it, where they are missing.
void CreateFolders(const Path& folder);

// The same, and the folder itself is its owner's alone, even if it was there before.
void CreatePrivateFolder(const Path& folder);

// Takes from all but its owner the access to a file or a folder, if it exists. One that belongs to
// another user cannot be changed, which is logged.
void MakePrivate(const Path& path);

// The same for a folder and for the regular files directly in it.
void MakePrivateWithFiles(const Path& folder);

// Creates the folder for its owner alone if it is missing, and locks it until the descriptor
// closes. Throws ErrorKind::kInUse, naming `holder`, if another process has the lock.
Descriptor LockFolder(const Path& folder, std::string_view holder);

// A new folder that is removed with all its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

// What errno says.
std::string SystemError();

}  // namespace reprofarm
